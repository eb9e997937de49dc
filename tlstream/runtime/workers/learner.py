"""The learner: the one model, fed with the shards' summaries, samples and labels."""

from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from tlstream.methods.matrix.matmhks import CBCMatMHKS, MatMHKS
from tlstream.runtime.joining.labelbook import LabelBatch
from tlstream.runtime.planning.settings import Job
from tlstream.store.parts import Part, pack, unpack
from tlstream.tables.schema import Schema
from tlstream.transfer.classifier import TransferClassifier
from tlstream.transfer.regressor import TransferRegressor
from tlstream.transfer.sources.summary import SourceSummary, plan_source


class Learner:
    def __init__(self) -> None:
        self.background = ThreadPoolExecutor(1, "merge")
        self.merging: Future[dict[str, SourceSummary]] | None = None

    def begin(self, job: Job, schema: Schema, model: Part | None) -> None:
        self.job, self.schema, self.merging = job, schema, None
        self.model = unpack(model) if model else self._new_model()

    def _new_model(self) -> Any:
        job, settings = self.job, _svm_settings(self.job)
        if job.learner == "matmhks":
            settings["learner"] = MatMHKS(shape=job.matrix.shape, ridge=job.matrix.ridge)
        elif job.learner == "cbcmatmhks":
            settings["learner"] = CBCMatMHKS(**job.matrix.model_dump(), random_state=job.seed)
        model = (TransferClassifier if self.schema.task == "classify" else TransferRegressor)(**settings)
        model.begin(self.schema)
        return model

    def seed_sources(self, samples: dict[str, Any], seeds: Part | None) -> tuple[Part, list[str]]:
        """Add to `seeds` the summary that each new source's shards start from. Also say what was chosen."""
        job, summaries, choices = self.job, unpack(seeds) if seeds else {}, []
        for name, (X, y) in samples.items():
            plan = plan_source(X, y, task=self.schema.task, kinds=self.schema.kinds, **_svm_settings(job))
            summaries[name] = SourceSummary(plan, job.seed)
            summaries[name].prime(X, y)
            if self.schema.task == "classify":
                choices.append(f"{name}: C = {plan.C:.3g}, gamma = {plan.gamma:.3g}")
        return pack(summaries), choices

    def start_merge(self, shards: list[Part]) -> None:
        """Merge in the background, so that labels keep flowing."""
        self.merging = self.background.submit(merge_shards, shards)

    def finish_merge(self, wait: bool, afresh: bool) -> bool:
        """Take up the merged sources if they are ready. `afresh` wipes out every trace of earlier merges."""
        assert self.merging
        if not wait and not self.merging.done():
            return False
        if afresh:
            self.model = self._new_model()
        for name, summary in self.merging.result().items():
            self.model.set_source(name, summary)
        self.model.refresh()
        self.merging = None
        return True

    def absorb(self, sample: Any, count: int, batches: list[LabelBatch]) -> int:
        """Take a sample of `count` new target rows, then labels. Return the change in the number of labelled rows."""
        model, gained = self.model, 0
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
        model.refresh()
        return int(gained)

    def snapshot(self, known: Collection[str]) -> tuple[Part, dict[str, Any]]:
        return pack(self.model, known), self.model.status()


def _svm_settings(job: Job) -> dict[str, Any]:
    return {"C": job.C, "gamma": job.gamma, "budget": job.budget, "random_state": job.seed}


def merge_shards(shards: list[Part]) -> dict[str, SourceSummary]:
    by_source = defaultdict(list)
    for shard in shards:
        for name, summary in unpack(shard).items():
            by_source[name].append(summary)
    return {name: SourceSummary.merge(by_source[name]) for name in sorted(by_source)}
