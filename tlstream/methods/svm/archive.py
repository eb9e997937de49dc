"""A bounded sample of the rows that a learner has set aside, weighted to stand for all of them."""

import numpy as np

from tlstream.methods.svm.examples import Examples

# A full archive is cut to this share, so that it is not thinned again for every chunk.
THIN_TO = 0.7
# Additions are joined only once there are this many, since joining copies all rows.
MOST_PARTS = 32


class Archive:
    """Threshold sampling: a row of weight w stays with probability min(1, w/τ), and then weighs max(w, τ).

    Every total of weights is therefore unbiased, also when rows leave and come back. Each class has its own τ, so
    a rare class is kept whole.
    """

    def __init__(self, width: int, capacity: int) -> None:
        self.capacity, self.parts, self.thresholds = capacity, [Examples.empty(width)], np.zeros(0)

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def contents(self) -> Examples:
        return Examples.stack(self.parts)

    def drain(self) -> Examples:
        contents = self.contents()
        self.parts = [Examples.empty(contents.rows.width)]
        return contents

    def add(self, examples: Examples, chosen: np.ndarray, rng: np.random.Generator) -> None:
        if not len(chosen):
            return
        self.parts = [*self.parts, self._sample(examples, chosen, rng)]
        if len(self.parts) > MOST_PARTS:
            self.parts = [self.contents()]
        while len(self) > self.capacity:
            contents = self.contents()
            self._raise_thresholds(contents)
            self.parts = [self._sample(contents, np.arange(len(contents)), rng)]

    def renumber(self, numbers: np.ndarray, classes: int) -> None:
        before, self.thresholds = self.thresholds, np.zeros(classes)
        self.thresholds[numbers] = before
        self.parts = [part.renumbered(numbers) for part in self.parts]

    def _sample(self, examples: Examples, chosen: np.ndarray, rng: np.random.Generator) -> Examples:
        if not self.thresholds.any():
            return examples.take(chosen)
        odds = self.thresholds[examples.labels[chosen]] / examples.weights[chosen]
        sampled = np.flatnonzero(rng.random(len(chosen)) * odds < 1)
        return examples.take(chosen[sampled]).scaled(np.maximum(odds[sampled], 1))

    def _raise_thresholds(self, contents: Examples) -> None:
        """Cut the largest classes down to a common size, such that all fill `THIN_TO` of the capacity."""
        classes, weights = len(self.thresholds), contents.weights
        counts = np.bincount(contents.labels, minlength=classes)
        ordered = np.sort(counts)
        room = THIN_TO * self.capacity - (np.cumsum(ordered) - ordered)
        quota = (room / np.arange(classes, 0, -1)).max()
        totals = np.bincount(contents.labels, weights, classes)
        self.thresholds = np.where(counts > quota, np.maximum(self.thresholds, totals / quota), self.thresholds)
