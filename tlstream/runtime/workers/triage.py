"""What each record of a block is: a source row, a target row, a late label or a reject."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlstream.io.blocks import Block, Reject
from tlstream.runtime.committing.ledger import KEPT_REJECTS
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.sides import label_columns, side_of
from tlstream.runtime.workers.keys import keys_of
from tlstream.runtime.workers.reports import Arrival, Feed, Receipt
from tlstream.store.waiting import feature_columns, label_table, stamp_columns
from tlstream.tables.limits import MAX_CLASSES
from tlstream.tables.schema import Schema


class Triage:
    """Call one of `source`, `target` and `labels`, and then `receipt`."""

    def __init__(self, job: Job, schema: Schema, feed: Feed, block: Block, classes: set[Any]) -> None:
        """`classes` are those met so far, and gain this block's."""
        self.schema, self.feed, self.classes = schema, feed, classes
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
        if schema.task == "classify":
            self._admit_classes()

    def _admit_classes(self) -> None:
        y, labelled = self.encoded.y, self.encoded.labelled & self.good
        unknown = labelled & ~np.isin(y, np.array(list(self.classes))) if self.classes else labelled
        self.new_classes = set(list(dict.fromkeys(y[unknown].tolist()))[: MAX_CLASSES - len(self.classes)])
        self.classes |= self.new_classes
        if len(self.classes) == MAX_CLASSES:
            excess = unknown & ~np.isin(y, np.array(list(self.classes)))
            self._refuse(excess, f"the label is a new class, and there are {MAX_CLASSES} already")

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
        if not self.good.any():
            return Arrival(None, encoded.y[:0], labels)
        # A column that is merely called "id" may repeat, and rows that share an id would share one label.
        ids = encoded.ids if self.schema.roles.id else None
        if ids is None or no_id.any():
            places = self.block.default_ids(self.block.split if self.feed.live else self.feed.name)
            ids = places if ids is None else pc.coalesce(ids.cast(pa.string()), places)
        ids = ids.filter(self.good).cast(pa.string())
        columns = {"key": keys_of(ids), "id": ids, "labelled": encoded.labelled[self.good]}
        if self.schema.roles.id and self.block.sent is not None and columns["labelled"].any():
            # The row may come again, with another label, on another partition.
            columns |= stamp_columns(len(ids), self.block.split, self.block.sent[self.good])
        rows = pa.table(columns | feature_columns(self._rows(self.good)))
        return Arrival(rows, encoded.y[self.good & encoded.labelled], labels)

    def labels(self) -> Arrival:
        if not self.feed.live:
            # The rows of a file from `ask` that nobody has filled in.
            self.good &= self.encoded.labelled
        self._refuse(~self.encoded.labelled, "a late label has no label")
        self._refuse(self._lacking(self.encoded.ids), f"a late label has no {self.schema.id_name!r}")
        return Arrival(None, self.encoded.y[:0], self._late(self.good))

    def _late(self, mask: np.ndarray) -> pa.Table | None:
        if not mask.any():
            return None
        assert self.encoded.ids is not None
        sent = None if self.block.sent is None else self.block.sent[mask]
        return label_table(keys_of(self.encoded.ids.filter(mask)), self.encoded.y[mask], self.block.split, sent)

    def receipt(self) -> Receipt:
        block, rows, late = self.block, int(self.good.sum()), self.late
        missing = {name: min(count - late, rows) for name, count in self.encoded.missing.items() if count > late}
        reasons = Counter(reject.reason for reject in self.rejects)
        rejects = sorted(self.rejects)[-KEPT_REJECTS:]
        return Receipt(self.feed.key, block.split, block.span, rows, late, reasons, rejects, missing, self.new_classes)
