"""Keeping the learner in step with the join, and publishing the two as one version."""

import time
from collections.abc import Callable, Collection
from itertools import groupby

import numpy as np
import pyarrow as pa

from tlstream.errors import JobError
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.workers.pool import WorkerPool
from tlstream.runtime.workers.reports import Arrival
from tlstream.store.waiting.columns import features
from tlstream.store.waiting.keys import keys_of
from tlstream.store.waiting.posts import Posts
from tlstream.store.writer import Writer

OBSERVED_ROWS = 4096
"""Of each batch of target rows, the learner gets a sample of this size. It keeps only a sample anyway."""
PRUNE_GAP = 2.0
"""Seconds between prunings."""


class Publisher:
    def __init__(self, state: Checkpoint, pool: WorkerPool, writer: Writer) -> None:
        self.state, self.join, self.pool, self.writer = state, state.join, pool, writer
        self.version: int | None = None
        """The last that this has committed."""
        self.committed_at, self._pruned_at = time.monotonic(), 0.0
        self.new_labels = False
        """Whether any have been learned since then."""
        self._absorbing: Callable[[], int] | None = None
        if state.job.from_version:
            # The latest version's files have not been checked, so none of them may stand in for the same bytes.
            writer.paths.clear()

    def take(self, arrival: Arrival | None) -> None:
        if arrival is None:
            return
        new = self.join.add_rows(arrival.rows, arrival.carried) if arrival.rows else None
        if arrival.late:
            self.join.add_labels(arrival.late, filed=arrival.filed)
        self.teach(new, arrival.sites)

    def take_posted(self) -> bool:
        """Learn the labels that have been posted to the store, and return whether there were any."""
        counts = self.join.counts
        posts = list(Posts(self.state.store).after(counts.posted))
        for undone, run in groupby((label for _, post in posts for label in post), lambda one: one.label is None):
            ids, rows, reused, y = zip(*((one.id, one.row, one.reused, one.label) for one in run), strict=True)
            keys = keys_of(pa.array(ids, pa.string()))
            self.join.add_posted(keys, np.array(rows, np.uint64), np.array(reused), None if undone else np.array(y))
        if posts:
            counts.posted, self.state.changed, self.new_labels = posts[-1][0], True, True
            self.teach()
        return bool(posts)

    def teach(self, rows: pa.Table | None = None, sites: Collection[str] = ()) -> None:
        """Hand the learner these new rows, and the labels that the join has for it. Do not wait until it is done."""
        batches, sample, count = self.join.batches(), None, len(rows or ())
        if rows:
            # Keys are hashes, so the rows with the smallest are a uniform sample, and the same in every run.
            chosen = np.argpartition(rows["row"].to_numpy(), min(count, OBSERVED_ROWS) - 1)[:OBSERVED_ROWS]
            sample = features(rows.take(np.sort(chosen)), self.join.width)
        if count or batches or sites:
            self._await_learner()
            self._absorbing = self.pool.tell_learner("absorb", sample, count, sites, batches)
            self.new_labels |= bool(batches)
            self.state.changed = True

    def finish_refit(self) -> None:
        self.state.changed |= self.pool.ask_learner("finish_refit")

    def _await_learner(self) -> None:
        """While it is behind, no report is taken, and so no shard reads on."""
        if self._absorbing is not None:
            self.state.ledger.labelled += self._absorbing()
            self._absorbing = None

    def commit(self, lag: dict[str, int]) -> None:
        # 1. Let the learner finish with all that has been booked, so that model and ledger describe the same rows.
        self._await_learner()
        model, about = self.pool.ask_learner("snapshot", set(self.writer.paths))
        # 2. Write the files and then the manifest, which is the moment of commit.
        try:
            self.version = self.state.commit(self.writer, model, about, lag)
        except OSError as error:
            raise JobError(
                f"cannot write to the store {self.state.job.store}: {error.strerror or error}. "
                "The last version stands; mend that and run the job again."
            ) from error
        self.committed_at, self.new_labels = time.monotonic(), False
        # 3. Tidy up. A crash here loses nothing.
        if self.committed_at - self._pruned_at > PRUNE_GAP:
            self.prune()

    def prune(self) -> None:
        # Until this writer has committed, the last commit of the one before may still land, and needs its files.
        if self.version:
            self.writer.prune(self.state.job.waiting_bytes)
            self._pruned_at = self.committed_at
