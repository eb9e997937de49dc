"""Boosted trees on the source's large pool, with KMM's weights, and with categories and gaps as they are."""

from typing import Self

import numpy as np
from scipy import sparse

from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.features.batch import Batch, Gather
from tlstream.transfer.features.bins import Bins
from tlstream.transfer.features.forest import Binned, Forest
from tlstream.transfer.features.odds import from_log_odds, to_log_odds
from tlstream.transfer.features.ridge import unexplained
from tlstream.transfer.training import Source, Training, coded

FEWEST_ROWS = 100  # with fewer, too few are held out to stop the boosting
MOST_ROUNDS, MOST_TREES, FEWEST_ROUNDS = 250, 600, 15  # a round grows a tree for each class or output
ROWS_PER_ROUND = 16  # a small pool is learned in fewer, longer steps
TOTAL_STEP = 15.0  # the learning rate times the rounds
DEEP_FROM = 50_000  # rows that bear a depth of 8 and not 6
TREE_ROWS = 40_000_000  # rows times trees, which is the time
LEAF_TREES, LEAF_RANK = 48, 128  # the trees whose leaves are features, and the rank of that block


class FirstLeaves:
    """The leaves of the first `count` trees, which split on what matters most."""

    def __init__(self, forest: Forest, count: int) -> None:
        self.forest, self.count = forest, count

    def __call__(self, batch: Batch) -> Gather:
        return Gather(batch[self.forest].places[:, : self.count], self.count * self.forest.columns.shape[1])


class Trees(Expert):
    name, prior, family, exact = "trees", 3.0, "columns", True

    def __init__(self, forest: Forest, start: np.ndarray, own: np.ndarray | None, unexplained: float) -> None:
        """`own` are the source's classes."""
        self.forest, self.start, self.own, self.unexplained = forest, start, own, unexplained
        self.spread: np.ndarray | None = None

    @classmethod
    def fit(cls, source: Source) -> Self | None:
        kept = source.training.kept.get((cls.name, source.name))
        expert = cls(kept.forest, kept.start, kept.own, kept.unexplained) if kept else cls._grown(source)
        if expert and expert.own is not None:
            expert.spread = coded(expert.own, source.training.classes)
        return expert

    @classmethod
    def _grown(cls, source: Source) -> Self | None:
        training, (batch, y, shares), held = source.training, source.large, source.held_out
        own = None if training.classes is None else np.unique(y)
        outputs = y.shape[1] if own is None else len(own) - (len(own) <= 2)
        rounds = (
            min(MOST_ROUNDS, MOST_TREES // max(outputs, 1), max(len(y) // ROWS_PER_ROUND // outputs**0.5, 30))
            if outputs
            else 0
        )
        if len(y) < FEWEST_ROWS or rounds < FEWEST_ROUNDS or not held.any():
            return None
        Y = coded(y, own)
        bins = Bins.fit([batch.X], training.kinds, Y)
        if not len(bins.columns):
            return None
        mean = (shares @ Y / len(Y))[None]
        start = mean if own is None else to_log_odds(mean)
        # A generator of their own, so that the other experts are the same whether the trees are grown or kept.
        rng = np.random.default_rng(training.seed)
        binned = _with_gaps(batch[bins], training.target[bins], rng)
        rows = Binned(binned, Y, source.large_weights, start.repeat(len(Y), axis=0))
        learned = np.flatnonzero(~held)
        learned = rng.permutation(learned)[: int(TREE_ROWS / source.count / rounds / outputs)]
        settings = {
            "max_depth": 8 if len(learned) >= DEEP_FROM else 6,
            "eta": min(TOTAL_STEP / rounds, 0.3),
            "rounds": int(rounds),
        }
        settings |= {
            "lambda": 10.0,
            "min_child_weight": 10.0 if own is None else 2.0,
            "max_cat_threshold": 24,
            "subsample": 0.7,
        }
        forest = Forest.fit(bins, rows.take(learned), rows.take(held), own is not None, seed=training.seed, **settings)
        said = start + forest.leaves(batch[bins][held]) @ forest.values
        return cls(forest, start, own, unexplained(said if own is None else from_log_odds(said), Y[held], shares[held]))

    def scores(self, batch: Batch) -> np.ndarray:
        F = self.start + self.forest.scores(batch)
        return F if self.spread is None else from_log_odds(F) @ self.spread

    def blocks(self, training: Training) -> dict[str, Block]:
        leaves = FirstLeaves(self.forest, min(LEAF_TREES, len(self.forest.columns)))
        hot = training.reference[leaves]
        reached = np.flatnonzero(np.bincount(hot.places.ravel(), minlength=hot.width) >= min(4, len(hot.places)))
        coef = sparse.eye_array(hot.width, format="csr")[:, reached]
        return {"leaves": Block(leaves, coef, training.reference, LEAF_RANK)}


def _with_gaps(source: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The source's bins, with cells blanked until each column is unknown as often as in the target.

    Otherwise a level that the source lacks would go down one arbitrary branch, as if it were some known level.
    """
    ours, theirs = (source == 0).mean(axis=0), (target == 0).mean(axis=0)
    chance = np.maximum(theirs - ours, 0) / np.maximum(1 - ours, 1e-9)
    return np.where(rng.random(source.shape, np.float32) < chance, np.uint8(0), source)
