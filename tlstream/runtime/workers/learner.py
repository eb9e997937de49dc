"""The learner: the one model, fed with the shards' summaries, samples and labels."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from tlstream.kernels.nystroem import row_bytes
from tlstream.methods.matrix.matmhks import CBCMatMHKS, MatMHKS
from tlstream.runtime.joining.labelbook import LabelBatch
from tlstream.runtime.planning.classes import class_named
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.planning.sizing import local_cpus
from tlstream.runtime.workers.trainer import fits_one_update
from tlstream.store.parts import Part, pack, unpack
from tlstream.tables.schema import Schema
from tlstream.transfer.classifier import TransferClassifier
from tlstream.transfer.regressor import TransferRegressor
from tlstream.transfer.sources.summary import SourceSummary, plan_source

DRAFT_ROWS = 4096
"""Of each source's pool, for a draft. Its trees then take a tenth of the time that a full pool's do."""


class Learner:
    def __init__(self) -> None:
        self.background = ThreadPoolExecutor(1, "merge")
        self.merging: Future[dict[str, SourceSummary]] | None = None

    def begin(self, job: Job, schema: Schema, model: Part | None, live: bool = False) -> None:
        """A `live` job cannot keep a label waiting, so its slow refits run on a thread."""
        self.job, self.schema, self.live, self.merging = job, schema, live, None
        self._adopt(unpack(model) if model else self._new_model())
        self.stored_design = self.model.engine_.learner_design
        """The columns of a matrix learner that has been committed. Its shape was chosen for them, so they stay."""

    def _adopt(self, model: Any) -> None:
        self.model, schema = model, self.schema
        if schema.task == "classify":
            costs = {schema.label_text(class_named(schema, name, "--cost")): n for name, n in self.job.costs.items()}
            model.set_params(costs=costs or None)

    def _new_model(self) -> Any:
        job, settings = self.job, _svm_settings(self.job)
        if job.learner == "matmhks":
            settings["learner"] = MatMHKS(shape=job.matrix.shape, ridge=job.matrix.ridge)
        elif job.learner == "cbcmatmhks":
            settings["learner"] = CBCMatMHKS(**job.matrix.model_dump(), random_state=job.seed)
        model = (TransferClassifier if self.schema.task == "classify" else TransferRegressor)(**settings)
        model.begin(self.schema)
        return model

    def seed_sources(
        self, samples: dict[str, Any], seeds: Part | None, rows: int | None = None
    ) -> tuple[Part, list[str]]:
        """Add to `seeds` the summary that each new source's shards start from. Also say what was chosen.

        `rows` is how many source rows there are, if one shard reads them all from files. Priming shows a shard the
        whole of a source, so one that gets all of it in its first update would only learn the sample twice.
        """
        job, summaries, choices = self.job, unpack(seeds) if seeds else {}, []
        for name, (X, y) in samples.items():
            plan = plan_source(X, y, task=self.schema.task, kinds=self.schema.kinds, **_svm_settings(job))
            summaries[name] = SourceSummary(plan, job.seed)
            if rows is None or not fits_one_update(rows, row_bytes(X)):
                summaries[name].prime(X, y)
            if self.schema.task == "classify":
                choices.append(f"{name}: C = {plan.C:.3g}, gamma = {plan.gamma:.3g}")
        return pack(summaries), choices

    def start_merge(self, shards: list[Part], idle_workers: int = 1, draft: bool = False) -> None:
        """Merge in the background, so that labels keep flowing, on as many threads as there are `idle_workers`."""
        self.merging = self.background.submit(merge_shards, shards, min(idle_workers, local_cpus()), draft)

    def finish_merge(self, wait: bool, afresh: bool) -> bool:
        """Take up the merged sources if they are ready. `afresh` wipes out every trace of earlier merges."""
        assert self.merging
        if not wait and not self.merging.done():
            return False
        if afresh:
            self._adopt(self._new_model())
            self.model.engine_.learner_design = self.stored_design
        for name, summary in self.merging.result().items():
            self.model.set_source(name, summary)
        self.model.refresh(self.live and not wait)
        self.merging = None
        return True

    def absorb(self, sample: Any, count: int, sites: Collection[str], batches: list[LabelBatch]) -> int:
        """Take a sample of `count` new target rows, then labels. Return the change in the number of labelled rows."""
        model, gained = self.model, 0
        model.name_sites(sites)
        if count:
            model.observe(sample, count)
        for batch in batches:
            if batch.X is not None:
                gained += model.learn(batch.X, batch.y, ids=batch.rows, picked=batch.picked)
            elif np.any(known := model.knows(batch.rows)):
                if batch.y is None:
                    model.forget(batch.rows[known])
                    gained -= known.sum()
                else:
                    model.relabel(batch.rows[known], batch.y[known])
        model.refresh(self.live)
        return int(gained)

    def finish_refit(self) -> bool:
        """Take up a refit that has ended on its thread, and return whether there was one."""
        if not self.model.refitting:
            return False
        self.model.refresh(self.live)
        return not self.model.refitting

    def snapshot(self, known: Collection[str]) -> tuple[Part, dict[str, Any]]:
        return pack(self.model, known), self.model.status()


def _svm_settings(job: Job) -> dict[str, Any]:
    return {"C": job.C, "gamma": job.gamma, "budget": job.budget, "random_state": job.seed}


def merge_shards(shards: list[Part], threads: int, draft: bool) -> dict[str, SourceSummary]:
    by_source = defaultdict(list)
    for shard in shards:
        for name, summary in unpack(shard).items():
            by_source[name].append(summary)
    most_rows = DRAFT_ROWS if draft else None
    return {name: SourceSummary.merge(by_source[name], threads, most_rows) for name in sorted(by_source)}
