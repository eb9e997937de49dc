"""M-ISVM as published, and the two baselines of its paper (docs/methods/m-isvm.md)."""

import copy
from typing import Any

import numpy as np

from tlstream.methods.svm.chain import paper_chain
from tlstream.methods.svm.examples import Batch, Examples
from tlstream.methods.svm.learner import Learner
from tlstream.methods.svm.machines import Machines


class PaperLearner(Learner):
    """Each increment is an SVM on N drawn rows and the last increment's support vectors. Nothing else is carried."""

    def __init__(self, *settings: Any, sampler: str, subsets: int, length: int, boost: float) -> None:
        super().__init__(*settings)
        self.sampler, self.subsets, self.length, self.boost = sampler, subsets, length, boost

    def fit(self, batch: Batch, threads: int) -> None:
        everyone = self.rng.permutation(len(batch))
        if self.sampler == "x-isvm":
            subsets = [everyone] * self.subsets
        else:
            subsets = np.array_split(everyone, min(self.subsets, len(batch)))
        pilots = subsets[1:] if self.sampler == "m-isvm" and len(subsets) > 1 else subsets[:1]
        for subset in subsets:
            self._increment(batch, subset, pilots, threads)

    def learn(self, batch: Batch | Examples, threads: int) -> None:
        everyone = np.arange(len(batch))
        self._increment(batch, everyone, [everyone], threads)

    def merge(self, others: list[Learner], threads: int) -> None:
        self._train(self.machines, Examples.stack([other.machines.pool for other in others]), threads)
        self._solve_and_prune(self.machines.present, threads, self.tol)

    def _increment(self, batch: Batch | Examples, subset: np.ndarray, pilots: list[np.ndarray], threads: int) -> None:
        """Learn from a sample of `subset`. Until there is a model, those fitted to samples of `pilots` guide it."""
        if not len(subset):
            return
        if self.sampler == "iid":
            drawn = self._uniform(subset)
        else:
            guides = [self.machines]
            if not self.machines.support.any():
                guides = [copy.copy(self.machines) for _ in pilots]
                for guide, rows in zip(guides, pilots, strict=True):
                    self._train(guide, self._sample(batch, rows, self._uniform(rows)), threads)
            pool = batch.take(subset)
            margins = np.mean([guide.margins(guide.evaluate(pool, threads), pool.labels) for guide in guides], axis=0)
            drawn = subset[paper_chain(margins, pool.labels, self.length, self.patience, self.boost, self.rng)]
        self._train(self.machines, self._sample(batch, subset, drawn), threads)
        self._solve_and_prune(self.machines.present, threads, self.tol)
        if not self.machines.support.any():
            # With one class there are no support vectors yet, and the latest rows wait for a rival.
            self.machines.keep(np.arange(len(self.machines.pool))[-self.length :])
        # The chain's rows are not a fair sample, and probabilities need one.
        fair = self._uniform(subset)
        passed = batch.take(np.setdiff1d(fair, drawn))
        self.shunned.add(passed.scaled(len(subset) / len(fair)), np.arange(len(passed)), self.rng)

    def _uniform(self, rows: np.ndarray) -> np.ndarray:
        return self.rng.choice(rows, min(self.length, len(rows)), replace=False)

    def _sample(self, batch: Batch | Examples, subset: np.ndarray, drawn: np.ndarray) -> Examples:
        """The drawn rows once each, with one row of every class in `subset` that the draw missed."""
        classes, firsts = np.unique(batch.labels[subset], return_index=True)
        sample = batch.take(np.union1d(drawn, subset[firsts[~np.isin(classes, batch.labels[drawn])]]))
        held = self.machines.pool.positions
        return sample.take(np.flatnonzero(~np.isin(sample.positions, held[held >= 0])))

    def _train(self, machines: Machines, sample: Examples, threads: int) -> None:
        vars(self).pop("slopes", None)
        machines.enter(np.bincount(sample.labels, minlength=len(machines.present)) > 0)
        machines.add(sample, machines.evaluate(sample, threads))
        machines.solve(machines.present, self.tol, threads)

    def _margin_limit(self, margins: np.ndarray, supports: int) -> float:
        return np.finfo(float).min if supports else np.inf
