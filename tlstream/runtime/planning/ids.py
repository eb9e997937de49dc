"""Default ids for rows that are predicted, which must agree with those that the job gives."""

from collections.abc import Sequence
from functools import partial

from tlstream.errors import InputError
from tlstream.io.blocks import Input
from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.workers.reports import Feed
from tlstream.store.store import Store


def id_prefixes(store: Store, files: Sequence[Input], version: int | None) -> list[str]:
    """The name that each file has, or would get, as a target of the store's job.

    So a label sent back under a prediction's id never meets a row of another file that has the same base name.
    """
    read_ledger = partial(Ledger.read, store)
    try:
        ledger = store.read(read_ledger, pin=False)
    except InputError:
        # A damaged newest version is one reason to ask an older one.
        ledger = store.read(read_ledger, version)
    feeds = [Feed("target", file, file.label, live=False) for file in files]
    for feed in feeds:
        # Unlike a job, a prediction does not mind if a file has changed.
        if account := ledger.accounts.get(feed.key):
            account.progress = {}
    ledger.enrol(feeds)
    return [feed.name for feed in feeds]
