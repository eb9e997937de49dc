"""Each input's page in the ledger, and knowing a file again after it has been moved, copied, mended or edited."""

import logging
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tlstream.errors import InputError
from tlstream.io.blocks import Span
from tlstream.io.files.base import FileInput
from tlstream.runtime.workers.reports import Feed
from tlstream.store.waiting.columns import split_code

log = logging.getLogger("tlstream")

_NAME_OF_A_COPY = re.compile(r"copy|backup|bak\b|\(\d+\)", re.IGNORECASE)


@dataclass
class Account:
    role: str
    origin: str
    name: str
    source: str | None = None
    mark: Any = None
    progress: dict[str, list[Span]] = field(default_factory=dict)
    rows: int = 0
    rejected: int = 0
    partitions: str = ""
    """The columns that its folders give it. Files that differ in these are no copies, whatever their bytes."""
    copy_of: str | None = None
    """The name of the file that holds the same rows. This one is not read."""
    edition: int = 0
    """For a file of labels: what its labels are filed under."""
    edited: int | None = None
    """The edition that it has yet to be compared with."""

    @property
    def content(self) -> tuple[str, str | None, str]:
        return self.role, self.mark.get("hash"), self.partitions

    @property
    def positions_read(self) -> int:
        return sum(stop - start for spans in self.progress.values() for start, stop in spans)


def enrol(accounts: dict[str, Account], feeds: list[Feed]) -> list[Feed]:
    """Give each feed its account, and check that it can be read on from there. Return those that are no copies."""
    _follow_moves(accounts, feeds)
    names = {key.partition(" ")[2]: account.name for key, account in accounts.items()}
    taken, files = set(names.values()), _Files()
    for key, account in accounts.items():
        files.add(key, account)
    for feed in feeds:
        if feed.input.name not in names:
            names[feed.input.name] = name = unused(feed.input.label, taken)
            taken.add(name)
        is_new = feed.key not in accounts
        account = accounts.setdefault(feed.key, Account(feed.role, feed.origin, names[feed.input.name]))
        account.origin, before = feed.origin, account.mark
        account.mark = feed.mark = _mark(feed, account)
        if isinstance(feed.input, FileInput):
            account.partitions = "/".join(f"{name}={value}" for name, value in feed.input.location.partitions)
            if feed.role == "labels" and is_new:
                account.edition, account.edited = split_code(feed.input.name), files.earlier_edition(account)
            elif is_new or (account.copy_of and before["hash"] != account.mark["hash"]):
                account.copy_of = files.original(account)
            files.add(feed.key, account)
        feed.name, feed.source = account.copy_of or account.name, account.source
        feed.edition, feed.edited = account.edition, account.edited
    return [feed for feed in feeds if not accounts[feed.key].copy_of]


def _mark(feed: Feed, account: Account) -> Any:
    """A file that has changed is read again if it holds labels, or if no row of it has been learned."""
    try:
        return feed.input.mark(account.mark, account.progress)
    except InputError:
        if feed.live or (account.rows and feed.role != "labels"):
            raise
    mark, account.progress = feed.input.mark(None, {}), {}
    if feed.role == "labels":
        log.info("%s has changed; only the labels that differ from before are taken", account.name)
        account.edited, account.edition = account.edition, split_code(f"{account.edition} {mark['hash']}")
    return mark


class _Files:
    """The files met so far, as they were when they were met."""

    def __init__(self) -> None:
        self.by_content: dict[tuple[str, str | None, str], list[tuple[str, str, int]]] = defaultdict(list)
        self.labels_by_name: dict[str, list[tuple[str, int]]] = defaultdict(list)

    def add(self, key: str, account: Account) -> None:
        if "hash" in account.mark and not account.copy_of:
            path, edition = key.partition(" ")[2], account.edition
            self.by_content[account.content].append((account.name, path, edition))
            if account.role == "labels":
                self.labels_by_name[account.name.partition("#")[0]].append((path, edition))

    def original(self, account: Account) -> str | None:
        return next((name for name, _, _ in self.by_content[account.content]), None)

    def earlier_edition(self, account: Account) -> int | None:
        """Of a new file of labels that is an old one, moved or copied.

        The same bytes are not enough: sending the first labels again is how a correction is taken back.
        """
        name = account.name.partition("#")[0]
        for _, path, edition in reversed(self.by_content[account.content]):
            if os.path.basename(path) == os.path.basename(name) or _NAME_OF_A_COPY.search(name) or _is_gone(path):
                return edition
        return next((edition for path, edition in reversed(self.labels_by_name[name]) if _is_gone(path)), None)


def _is_gone(path: str) -> bool:
    return "://" not in path and not os.path.exists(path)


def _follow_moves(accounts: dict[str, Account], feeds: list[Feed]) -> None:
    """A new file that holds what a file no longer listed did is that file, moved or renamed, and not more rows."""
    listed = {feed.key for feed in feeds}
    gone = {
        key: account
        for key, account in accounts.items()
        if key not in listed and account.role != "labels" and "hash" in account.mark and not account.copy_of
    }
    by_name = {(account.role, account.name): key for key, account in gone.items()}
    by_content = defaultdict(list)
    for key, account in gone.items():
        by_content[account.role, account.mark["hash"]].append(key)
    for feed in feeds:
        if not gone or feed.live or feed.key in accounts:
            continue
        alike = by_content[feed.role, feed.input.mark(None, {})["hash"]]
        for key in filter(gone.__contains__, [*alike, by_name.get((feed.role, feed.input.label), "")]):
            progress = {feed.input.name: next(iter(gone[key].progress.values()), [])}
            with suppress(InputError):
                feed.input.mark(gone[key].mark, progress)
                gone.pop(key).progress = progress
                accounts[feed.key] = accounts.pop(key)
                break


def unused(name: str, taken: set[str]) -> str:
    """
    >>> unused("part.csv", {"part.csv", "part.csv#2"})
    'part.csv#3'
    """
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}#{count}"
    return candidate
