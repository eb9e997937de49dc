"""When the learner merges the shards' summaries into the model's sources."""

import time

from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.workers.pool import WorkerPool

TIME_SHARE = 0.1
"""Of a job's time, the most that goes on merging while the shards read."""
FILE_MERGE_GAP = 60.0
"""Seconds between merges in a job that will end by itself. Its last merge makes the earlier ones worthless."""


class Merger:
    """A commit needs a model, so a new job's first merge comes early. It is a draft, which costs little."""

    def __init__(self, state: Checkpoint, pool: WorkerPool, *, live: bool, has_model: bool) -> None:
        self.state, self.pool, self.live, self.has_model = state, pool, live, has_model
        self.is_stale = False
        """Whether the merge that was last begun lacks anything that the shards have reported."""
        self._began: float | None = None
        self._least_gap = 0.0 if live else FILE_MERGE_GAP
        self._next = time.monotonic() + self._least_gap if has_model else 0.0

    def merge(self, *, wait: bool) -> None:
        """With `wait`, bring the model's sources up to date. Without, begin or take up a merge if it is time to."""
        ledger = self.state.ledger
        untouched = not ledger.rows()["target"]
        # A merge that the clock set off must leave no trace in a model that is promised to be repeatable.
        if not (wait or untouched or self.live):
            return
        while not ledger.merged:
            if self._began is None or (wait and self.is_stale):
                if not wait and time.monotonic() < self._next:
                    return
                draft = not (wait or self.has_model)
                self._began, self.is_stale = time.monotonic(), draft
                self.pool.ask_learner("start_merge", self.state.shards(), len(self.pool.shards) if wait else 1, draft)
            if not self.pool.ask_learner("finish_merge", wait, untouched):
                return
            self._next = self._began + max((time.monotonic() - self._began) / TIME_SHARE, self._least_gap)
            self._began, ledger.merged = None, not self.is_stale
            self.has_model = self.state.changed = True
