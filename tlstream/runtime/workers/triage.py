"""What each record of a block is: a source row, a target row, a late label or a reject."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.io.blocks import Block, Reject
from tlstream.runtime.committing.ledger import KEPT_REJECTS
from tlstream.runtime.joining.labelbook import NO_ROOM_FOR_CLASS
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.sides import label_columns, side_of
from tlstream.runtime.workers.reports import Arrival, Feed, Receipt
from tlstream.store.waiting.columns import Rank, label_table, row_table, split_code, with_columns
from tlstream.store.waiting.keys import fingerprints, keys_of
from tlstream.store.waiting.offers import CHOSEN, WAYS_OF_CHOOSING
from tlstream.tables.limits import MAX_CLASSES
from tlstream.tables.schema import Schema


class Triage:
    """Call one of `source`, `target` and `labels`, and then `receipt`."""

    def __init__(self, job: Job, schema: Schema, feed: Feed, block: Block, classes: set[Any]) -> None:
        """`classes` are those met so far, and gain this block's."""
        self.job, self.schema, self.feed, self.classes = job, schema, feed, classes
        self.new_classes: set[Any] = set()
        self.late = 0
        """How many of the target's records are late labels, which lack features by design."""
        self.rejects = [] if feed.shared else list(block.rejects)
        if feed.role == "labels":
            table = label_columns(schema, block.table)
        elif job.domain:
            block = block.filter(side_of(job, feed, block.table))
            table = block.table
        else:
            table = block.table
        self.block, self.encoded = block, schema.encode(table)
        self.good = np.ones(len(block.positions), bool)
        for row, reason in self.encoded.bad.items():
            self.rejects.append(Reject(block.positions[row], reason))
            self.good[row] = False

    def _admit_classes(self) -> None:
        """Of the rows that are still good. A late label's class is admitted when it meets its row."""
        if self.schema.task != "classify":
            return
        y, labelled = self.encoded.y, self.encoded.labelled & self.good
        unknown = labelled & ~np.isin(y, np.array(list(self.classes))) if self.classes else labelled
        self.new_classes = set(list(dict.fromkeys(y[unknown].tolist()))[: MAX_CLASSES - len(self.classes)])
        self.classes |= self.new_classes
        if len(self.classes) == MAX_CLASSES:
            excess = unknown & ~np.isin(y, np.array(list(self.classes)))
            self._refuse(excess, NO_ROOM_FOR_CLASS)

    def _refuse(self, rows: np.ndarray, reason: str) -> None:
        self.rejects += [Reject(position, reason) for position in self.block.positions[rows & self.good]]
        self.good &= ~rows

    def _lacking(self, column: pa.Array | None) -> np.ndarray:
        return np.ones_like(self.good) if column is None else column.is_null().to_numpy(zero_copy_only=False)

    def _refuse_without_domain(self, among: np.ndarray) -> None:
        if self.schema.roles.domain:
            self._refuse(among & self._lacking(self.encoded.domains), f"{self.schema.roles.domain!r} is empty")

    def _rows(self, mask: np.ndarray) -> Any:
        return self.encoded.X if mask.all() else self.encoded.X[mask]

    def source(self) -> dict[str, tuple[Any, np.ndarray]]:
        """Features and labels, by the source that they belong to."""
        encoded = self.encoded
        self._refuse(~encoded.labelled, "a source row has no label")
        self._refuse_without_domain(self.good.copy())
        self._admit_classes()
        if self.feed.source is not None:
            masks = {self.feed.source: self.good}
        elif self.good.any():
            domains = pc.dictionary_encode(pc.utf8_lower(encoded.domains).fill_null(""))
            codes = domains.indices.to_numpy()
            masks = {name: self.good & (codes == code) for code, name in enumerate(domains.dictionary.to_pylist())}
        else:
            masks = {}
        return {name: (self._rows(mask), encoded.y[mask]) for name, mask in masks.items() if mask.any()}

    def target(self) -> Arrival:
        encoded, no_id = self.encoded, self._lacking(self.encoded.ids)
        late = encoded.featureless & encoded.labelled & ~no_id
        if self.feed.columns is None:
            self._refuse(encoded.featureless & ~late, "the record has no feature, and is not an id with a label")
        self._refuse_without_domain(~late)
        labels = self._late(self.good & late)
        self.late = len(labels or ())
        self.good &= ~late
        self._admit_classes()
        if not self.good.any():
            return Arrival(late=labels)
        block, good = self.block, self.good
        # A column that is merely called "id" may repeat, and rows that share an id would share one label.
        ids = encoded.ids if self.schema.roles.id else None
        can_repeat = ids is not None or block.keys is not None
        if ids is None or no_id.any():
            places = block.default_ids(block.split if self.feed.live else self.feed.name)
            ids = places if ids is None else pc.coalesce(ids.cast(pa.string()), places)
        ids, X, labelled = ids.filter(good).cast(pa.string()), self._rows(good), encoded.labelled[good]
        keys, sent = keys_of(ids), None if block.sent is None else block.sent[good]
        cells = {name: cell.filter(good) for name, cell in self.schema.written(block.table).items()}
        prints = fingerprints(keys, X) if can_repeat else keys
        rows = row_table(ids, keys, prints, X, labelled=labelled, sent=sent, cells=cells)
        if can_repeat:
            replace = self.job.repeated_ids == "replace"
            rows = with_columns(rows, mends=replace if block.mends is None else block.mends[good] | replace)
        carried, sent = None, None if sent is None else sent[labelled]
        if labelled.any():
            carried = label_table(
                keys[labelled], encoded.y[good][labelled], split_code(block.split), sent, Rank.CARRIED
            )
        sites = () if encoded.sites is None else encoded.sites.filter(good).drop_null().unique().to_pylist()
        return Arrival(rows, carried, labels, sites=set(sites))

    def labels(self) -> Arrival:
        if not self.feed.live:
            # The rows of a file from `ask` that nobody has filled in.
            self.good &= self.encoded.labelled
        self._refuse(~self.encoded.labelled, "a late label has no label")
        self._refuse(self._lacking(self.encoded.ids), f"a late label has no {self.schema.id_name!r}")
        labels, table = self._late(self.good), self.block.table
        if labels and CHOSEN in table.column_names:
            chosen = table.column(table.column_names.index(CHOSEN)).filter(self.good).to_pylist()
            labels = with_columns(labels, asked=[way in WAYS_OF_CHOOSING for way in chosen])
        return Arrival(late=labels, filed=not self.feed.live)

    def _late(self, mask: np.ndarray) -> pa.Table | None:
        if not mask.any():
            return None
        assert self.encoded.ids is not None
        sent = None if self.block.sent is None else self.block.sent[mask]
        split = self.feed.edition or split_code(self.block.split)
        return label_table(keys_of(self.encoded.ids.filter(mask)), self.encoded.y[mask], split, sent)

    def receipt(self) -> Receipt:
        block, rows, late = self.block, int(self.good.sum()), self.late
        missing = {name: min(count - late, rows) for name, count in self.encoded.missing.items() if count > late}
        reasons = Counter(reject.reason for reject in self.rejects)
        rejects = sorted(self.rejects)[-KEPT_REJECTS:]
        return Receipt(
            self.feed.key, block.split, block.span, rows, late, reasons, rejects, missing, self.new_classes, block.epoch
        )
