"""Choose the rows most worth a label: those whose labels would most reduce the uncertainty about the close calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tlstream.kernels.nystroem import draw
from tlstream.kernels.pool import ranks
from tlstream.transfer.engine import Engine
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.design import Design
from tlstream.transfer.features.nearest import squared_distances
from tlstream.transfer.features.views import View
from tlstream.transfer.labels.log import fingerprints
from tlstream.transfer.model import Model
from tlstream.transfer.training import VIEWED_COLUMNS

CANDIDATES = 768  # each pick costs the square of this
CONSIDERED = 20_000  # rows that are predicted to find the close calls, so that time does not grow with the target
LEAST_STAKE = (0.3, 0.15)  # labels from the boundary alone say little of rows away from it; for each family of experts
CLOSENESS = 2.0  # candidates are drawn by this power of their stakes
SURENESS = 0.3  # of a label's noise; less spreads the picks further, which pays where the noise is itself a guess
Uncertainty = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The covariance of some rows' scores, each one's noise, and how much it matters."""


def labelled_already(engine: Engine, X: Any) -> np.ndarray:
    """A mask of the rows of `X` that have a label. Of equal rows, as many count as have one."""
    held = [fingerprints(block.X) for log in (engine.log, engine.copies.log) for block in log.blocks]
    if not held:
        return np.zeros(X.shape[0], bool)
    (known, counts), ours = np.unique(np.concatenate(held), return_counts=True), fingerprints(X)
    places = np.minimum(known.searchsorted(ours), len(known) - 1)
    return ranks(ours, np.arange(len(ours))) < counts[places] * (known[places] == ours)


def ask(engine: Engine, X: Any, n: int, costs: np.ndarray | None) -> np.ndarray:
    """The positions of `n` rows of `X`, best first."""
    rng = np.random.default_rng([engine.settings["random_state"], engine.log.next_serial])
    rows, model = draw(X.shape[0], max(CONSIDERED, n), rng), engine.model_for(X)
    if model is None:
        rows = rows[draw(len(rows), max(CANDIDATES, n), rng)]
        design = Design.fit([X[rows]], engine.kinds, VIEWED_COLUMNS)
        Z = View.fit("own", design, [design.transform(X[rows])], [], design.indicator, rng)[1][0]
        return _in_rounds(
            rows, n, lambda at: (np.exp(-squared_distances(Z[at], Z[at]) / 2), np.full(len(at), 0.1), np.ones(len(at)))
        )
    stakes = np.ones(len(rows))
    if costs is not None and len(costs) > 1:
        top = np.sort(Batch(X[rows], engine.site_moments).in_chunks(model.answer) * costs, axis=1)
        least = LEAST_STAKE[1] * model.panel.kernel_share + LEAST_STAKE[0] * (1 - model.panel.kernel_share)
        stakes = 1 - (top[:, -1] - top[:, -2]) / top.sum(axis=1) + least
    # Drawn in proportion to the stakes, without replacement.
    order = np.argsort(rng.exponential(size=len(rows)) / stakes**CLOSENESS)[: max(CANDIDATES, 2 * n)]
    rows, stakes = rows[order], stakes[order]
    return _in_rounds(rows, n, lambda at: (*_covariance(model, Batch(X[rows[at]], engine.site_moments)), stakes[at]))


def _covariance(model: Model, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The posterior covariance of these rows' latent scores, and the noise of a label on each."""
    assert model.posterior
    rows = model.describe(batch)
    covariance = model.posterior.times_covariance(rows.features) @ rows.features.T.astype(np.float32)
    if model.effects:
        codes = batch.site_moments.codes(batch.X)
        own = model.effects.covariance_root(rows, codes)
        covariance += own @ own.T * (codes[:, None] == codes)
    F = model.latent(batch, rows)
    curvature = model.likelihood.step(F, model.likelihood.answer(F, rows.start))[1]
    return covariance, SURENESS * model.posterior.noise * rows.scale**2 / curvature


def _in_rounds(rows: np.ndarray, n: int, describe: Callable[[np.ndarray], Uncertainty]) -> np.ndarray:
    """Pick from `CANDIDATES` rows at a time, so that memory does not grow with `n`."""
    parts = np.array_split(np.arange(len(rows)), -(-len(rows) // CANDIDATES))
    quotas = np.diff(np.r_[0, np.cumsum([len(part) for part in parts])] * n // len(rows))
    return np.concatenate(
        [rows[part[_greedy(*describe(part), quota)]] for part, quota in zip(parts, quotas, strict=True)]
    )


def _greedy(C: np.ndarray, noise: np.ndarray, stakes: np.ndarray, n: int) -> np.ndarray:
    """Take the row that removes the most variance where the stakes are high, pretend it is labelled, and repeat."""
    unit = float(np.diag(C).mean()) + 1e-30
    C, noise, stakes = (C / unit).astype(np.float32), noise / unit + 1e-6, stakes.astype(np.float32)
    lengths = np.sqrt(np.maximum(np.diag(C), 0)) + 1e-9
    alike, fresh, picks = C / np.outer(lengths, lengths), np.ones(len(C)), np.empty(n, int)
    for turn in range(n):
        spread = np.maximum(np.diag(C), 0) + noise
        gain = (C * C) @ stakes / spread
        best = picks[turn] = np.where(fresh > 0, gain * fresh, -np.inf).argmax()
        # A copy of a picked row comes last, however much uncertainty is left about it.
        fresh = np.minimum(fresh, np.clip(200 * (1 - alike[best]), 1e-9, 1))
        fresh[best], column = 0.0, (C[best] / np.sqrt(spread[best])).astype(np.float32)
        C -= np.outer(column, column)
    return picks
