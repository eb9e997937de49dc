"""An additive model of the source's large pool: a smooth curve for each number, and an effect for each level."""

from typing import Self

import numpy as np
from scipy import sparse

from tlstream.kernels.nystroem import draw
from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.bins import OneHot
from tlstream.transfer.features.glm import fit_glm
from tlstream.transfer.features.odds import from_log_odds
from tlstream.transfer.features.ridge import unexplained
from tlstream.transfer.training import Source, Training, coded

FEWEST_ROWS = 100  # with fewer, too few are held out to judge it
WORK = 800_000  # rows times columns times classes
MOST_CLASSES = 32  # beyond, `WORK` leaves too few rows for each
VARIANCE = 0.07  # of a coefficient, in log odds
COVERED = 10.0  # a bin is half new if the target has this many times the source's share of it
NOVEL_RANK = 48  # few levels are new to a target, so this block can be narrow


class Additive(Expert):
    name, prior, family, exact = "additive", 1.2, "columns", True

    def __init__(self, basis: OneHot, effects: np.ndarray, start: np.ndarray, spread: np.ndarray | None) -> None:
        self.basis, self.effects, self.start, self.spread, self.unexplained = basis, effects, start, spread, 1.0

    @classmethod
    def fit(cls, source: Source) -> Self | None:
        training, (batch, y, shares), held = source.training, source.large, source.held_out
        basis, own = training.one_hot, None if training.classes is None else np.unique(y[~held])
        outputs = y.shape[1] if own is None else len(own) - 1
        if basis is None or len(y) < FEWEST_ROWS or not 0 < outputs < MOST_CLASSES or not held.any():
            return None
        rows = np.flatnonzero(~held)
        rows = rows[
            draw(len(rows), max(WORK // len(basis.bins.columns) // outputs // source.count, 1024), training.rng)
        ]
        if own is not None and len(own := np.unique(y[rows])) < 2:
            return None
        smooth, learned = basis.smooth(basis.shares(batch)), Batch(batch.X[rows])
        coef, start = fit_glm(learned[basis].tocsr() @ smooth, y[rows], shares[rows], own is not None, VARIANCE)
        effects = smooth @ coef
        # A level that the source lacks is an average one.
        seen, owner = basis.shares(learned), basis.bins.owner
        usual = np.add.reduceat(seen[:, None] * effects, basis.bins.starts[:-1])
        new = (seen == 0) & (basis.bins.categorical[owner] | np.isin(np.arange(len(owner)), basis.bins.starts))
        effects = np.where(new[:, None], 0.0, effects - usual[owner])
        expert = cls(basis, effects, start + usual.sum(axis=0), None if own is None else coded(own, training.classes))
        said = expert.scores(Batch(batch.X[held]))
        expert.unexplained = unexplained(said, coded(y[held], training.classes), shares[held])
        return expert

    def scores(self, batch: Batch) -> np.ndarray:
        F = self.start + batch[self.basis] @ self.effects
        return F if self.spread is None else from_log_odds(F) @ self.spread

    def blocks(self, training: Training) -> dict[str, Block]:
        """Where the source has no rows, a column's effect is as unknown as it is large elsewhere."""
        basis, owner = self.basis, self.basis.bins.owner
        ours = np.mean([basis.shares(source.large.batch) for source in training.sources], axis=0)
        theirs = basis.shares(training.reference)
        sizes = np.bincount(owner, ours * (self.effects**2).sum(axis=1))
        sizes = np.sqrt(sizes / (sizes.sum() or 1.0) + 1 / len(sizes))
        novelty = theirs / (theirs + COVERED * ours + 1e-12)
        smooth = basis.smooth(theirs)
        coef = sparse.diags_array(sizes[owner] * novelty) @ smooth
        return {"novel": Block(basis, coef, training.reference, NOVEL_RANK, keep_size=True)}
