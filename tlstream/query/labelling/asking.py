"""Choosing the waiting rows that are most worth a label, and leasing them to whoever asked."""

import time
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tlstream.errors import InputError
from tlstream.query.labelling.posting import ROW
from tlstream.query.labelling.view import View
from tlstream.store.waiting.columns import CELL, Rank, features, stacked, with_columns
from tlstream.store.waiting.keys import keys_of
from tlstream.store.waiting.offers import CHOSEN, WAYS_OF_CHOOSING
from tlstream.tables.kinds import site_codes

MOST_ASKED = 1000
CANDIDATES, RECENT_ROWS = 4000, 20_000
"""How many rows the model chooses among, and how many of the most recent they are drawn from."""
RANDOM_SHARE, EARLY_RANDOM_SHARE = 0.2, 0.85
"""The others are hard on purpose, so only random rows count in the score. A person at the page gets mostly
those until there is one: it takes 20, and should come within the first 30 answers."""
FILE_LEASE, HOLDER_LEASE = 86_400, 900
"""Seconds for which a row is kept for a file, which may be filled in tomorrow, and for a person at a page."""
MOST_OPEN_OFFERS, CLOSED_OFFERS = 20_000, 5000
"""Labelled offers are kept so that, after going back, their rows are still known not to be random."""
MOST_OFFER_FILES = 32
"""Each call reads them all, so at this many they are merged into one."""
LEASE = ["picked", "holder", "until", "version", "batch"]


class NothingToLabel(InputError):
    """Every waiting row has a label, or is somebody else's."""


@dataclass
class Request:
    n: int
    holder: str | None
    exclude: Collection[str]
    site: str | None


def offer(view: View, request: Request) -> pa.Table:
    offers = view.room.offers
    while True:
        seen, everything = offers.snapshot()
        rows, kept = _choose(view, request, everything)
        lease = HOLDER_LEASE if request.holder else FILE_LEASE
        rows = with_columns(rows, holder=request.holder or "", until=time.time() + lease, version=view.version)
        try:
            if offers.add(rows, seen, kept if len(seen) >= MOST_OFFER_FILES else None):
                return _for_labelling(view, rows, request)
        except OSError as error:
            raise InputError(f"ask must note its rows in {view.store.uri}, and cannot write there: {error}") from None


def _choose(view: View, request: Request, offers: pa.Table | None) -> tuple[pa.Table, pa.Table | None]:
    """The rows to offer, each with whether it was `picked`; and the earlier offers that are worth keeping."""
    waiting = _Candidates(view, request)
    own, leased, opened, kept = None, np.empty(0, np.uint64), None, None
    if offers:
        is_open = waiting.unlabelled(offers) & view.room.in_past(offers["version"].to_numpy())
        kept = offers.filter(is_open | (np.cumsum(~is_open[::-1])[::-1] <= CLOSED_OFFERS))
        opened = offers.filter(is_open)
        running = opened["until"].to_numpy() > time.time()
        # By id, since a label in a file has only that to find its row by.
        leased = opened["key"].to_numpy()[running]
        if request.holder:
            own = waiting.wanted(opened.filter(opened["holder"].to_numpy() == request.holder)).slice(0, request.n)
            leased = np.r_[leased, own["key"].to_numpy()]
            if len(own) == request.n:
                return own, kept
    if opened and len(opened) >= MOST_OPEN_OFFERS:
        candidates = waiting.wanted(opened.filter(~running)).drop_columns(LEASE)
    else:
        candidates = waiting.recent(leased)
    if not candidates and opened and not request.holder:
        candidates = waiting.wanted(opened.filter(opened["holder"].to_numpy() == "")).drop_columns(LEASE)
    new = candidates and _ranked(view, candidates, request.n - len(own or ()), interactive=bool(request.holder))
    if not (own or new):
        where = f" of the site {request.site!r}" if request.site else ""
        raise NothingToLabel(f"no target row{where} in {view.store.uri} is waiting for a label")
    return stacked([table for table in (own, new) if table]), kept


class _Candidates:
    def __init__(self, view: View, request: Request) -> None:
        self.view, self.room, self.site = view, view.room, request.site
        if self.site is not None and not view.schema.roles.site:
            raise InputError(f"the job in {view.store.uri} has no sites; a new one gets them from run --site COLUMN")
        self.excluded = keys_of(pa.array(list(request.exclude), pa.string()))
        answers = {posted.row: posted.label for posted in view.unlearned()}
        self.posted = np.array([row for row, label in answers.items() if label is not None], np.uint64)

    def unlabelled(self, rows: pa.Table) -> np.ndarray:
        numbers = rows["row"].to_numpy()
        labelled = rows["labelled"].to_numpy() | np.isin(numbers, self.posted) | self.view.model.knows(numbers)
        return ~labelled & (self.room.ranks(numbers) == Rank.WITHDRAWN)

    def wanted(self, rows: pa.Table) -> pa.Table:
        """Those that were asked for, and that their ids still name just as they are."""
        rows = rows.filter(~np.isin(rows["key"].to_numpy(), self.excluded))
        if self.site is not None:
            column = f"{CELL}{self.view.schema.roles.site}"
            names = rows[column] if column in rows.column_names else pa.nulls(len(rows), pa.string())
            rows = rows.filter(site_codes(names) == site_codes([self.site])[0])
        if self.view.counts.get("reused_ids") or self.view.counts.get("mended_rows"):
            _, latest = self.room.all_rows().find(rows["key"].to_numpy(), ["fingerprint"])
            rows = rows.filter(latest["fingerprint"].to_numpy() == rows["fingerprint"].to_numpy()) if latest else rows
        return rows

    def recent(self, leased: np.ndarray) -> pa.Table | None:
        tables: list[pa.Table] = []
        for segment in reversed(self.room.rows.segments):
            rows = self.wanted(segment.table())
            tables.append(rows.filter(self.unlabelled(rows) & ~np.isin(rows["key"].to_numpy(), leased)))
            if sum(map(len, tables)) >= RECENT_ROWS:
                break
        return stacked(tables) if tables else None


def _ranked(view: View, rows: pa.Table, n: int, *, interactive: bool) -> pa.Table:
    # Row numbers are hashes: in their order the rows are shuffled, and in the same way at each call.
    candidates = rows.take(np.unique(rows["row"].to_numpy(), return_index=True)[1][:CANDIDATES])
    n, score = min(n, len(candidates)), (view.manifest["status"]["model"] or {}).get("score") or {}
    share = EARLY_RANDOM_SHARE if interactive and score.get("value") is None else RANDOM_SHARE
    # Rounded up or down by a hash, so that asking for one row at a time still gives the share.
    random = int(share * n + int(candidates["row"].to_numpy().sum()) % 1000 / 1000) if n < len(candidates) else n
    X = features(candidates, len(view.schema.feature_names))
    picked = random + view.model.rank(X[random:], n - random) if n > random else np.empty(0, int)
    places, is_picked = np.r_[picked, np.arange(random)], np.arange(len(picked) + random) < len(picked)
    # Mixed in, so that someone who labels only the top of the list still labels a fair share of random rows.
    order = np.argsort(
        np.r_[np.linspace(0, 1, len(picked), endpoint=False), (np.arange(random) + 0.5) / max(random, 1)]
    )
    return with_columns(candidates.take(places[order]), picked=is_picked[order])


def _for_labelling(view: View, rows: pa.Table, request: Request) -> pa.Table:
    schema = view.schema
    columns = {schema.id_name: rows["id"], **{name: pa.nulls(len(rows), pa.string()) for name in schema.labels}}
    columns[CHOSEN] = pa.array(np.array(WAYS_OF_CHOOSING)[rows["picked"].to_numpy().astype(int)])
    described = schema.describe(features(rows, len(schema.feature_names)))
    for name in described.column_names:
        columns.setdefault(name, rows[CELL + name] if CELL + name in rows.column_names else described[name])
    table = pa.table(columns)
    return table.add_column(0, ROW, rows["row"].cast(pa.string())) if request.holder else table
