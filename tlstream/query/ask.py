"""The waiting rows that are most worth a label."""

import pyarrow as pa

from tlstream.query.labelling import Desk
from tlstream.query.labelling.asking import MOST_ASKED
from tlstream.store.store import Store

__all__ = ["MOST_ASKED", "ask"]


def ask(store: Store, n: int, site: str | None = None) -> pa.Table:
    """Up to `n` rows to label: the id, empty label columns, how each was `chosen`, and its features."""
    return Desk(store).ask(n, site=site)
