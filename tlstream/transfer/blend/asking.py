"""Choose the rows most worth a label: those whose labels would most reduce the doubt about the close calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tlstream.kernels.nystroem import draw
from tlstream.transfer.blend.committee import Committee
from tlstream.transfer.experts.neighbours import squared_distances
from tlstream.transfer.experts.views import View, busiest

CANDIDATES = 512
CONSIDERED = 20_000
LEAST_STAKE = 0.15  # labels from the boundary alone cannot show which experts are right away from it


def ask(committee: Committee | None, X: Any, n: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of `n` rows of `X`, best first."""
    rows = draw(X.shape[0], max(CONSIDERED, n), rng)
    if committee is None:
        rows = rows[draw(len(rows), max(CANDIDATES, n), rng)]
        columns = busiest([X[rows]])
        Z = View.fit("own", [X[rows] if columns is None else X[rows][:, columns]], [], None, rng)[1][0]
        return _in_rounds(
            rows, n, lambda part: (np.exp(-squared_distances(Z[part], Z[part]) / 2) * 3, np.ones(len(part)))
        )
    stakes = np.ones(len(rows))
    if committee.classes is not None and len(committee.classes) > 1:
        top = np.sort(committee.probabilities(committee.blocks(X[rows]).apply(committee.blended)), axis=1)
        stakes = 1 - top[:, -1] + top[:, -2] + LEAST_STAKE
    # Drawn in proportion to the stakes, without replacement.
    order = np.argsort(rng.exponential(size=len(rows)) / stakes**2)[: max(CANDIDATES, 2 * n)]
    rows, stakes = rows[order], stakes[order]
    return _in_rounds(rows, n, lambda part: (_covariance(committee, X[rows[part]]), stakes[part]))


def _covariance(committee: Committee, X: Any) -> np.ndarray:
    """What the labels so far leave open about these rows, in units of the noise, averaged over the experts."""
    blocks, judges = committee.blocks(X), committee.judges
    shares = np.array([committee.weights[correction.experts].sum() for correction in committee.corrections])
    shares += 0.3 / len(shares)  # the weights themselves are in doubt
    parts = []
    for correction, share in zip(committee.corrections, shares / shares.sum(), strict=True):
        P = committee.features(blocks, correction.features)
        known, weights = (judges[correction.features], judges["weight"]) if judges else (P[:0], np.empty(0))
        parts.append(np.sqrt(share) * correction.doubt(known, weights, P))
    spread = np.hstack(parts, dtype=np.float32)
    return spread @ spread.T


def _in_rounds(rows: np.ndarray, n: int, describe: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Pick from `CANDIDATES` rows at a time, so that memory does not grow with `n`."""
    parts = np.array_split(np.arange(len(rows)), -(-len(rows) // CANDIDATES))
    quotas = np.diff(np.r_[0, np.cumsum([len(part) for part in parts])] * n // len(rows))
    return np.concatenate(
        [rows[part[_greedy(*describe(part), quota)]] for part, quota in zip(parts, quotas, strict=True)]
    )


def _greedy(C: np.ndarray, stakes: np.ndarray, n: int) -> np.ndarray:
    """Take the row that removes the most variance where the stakes are high, pretend it is labelled, and repeat."""
    C, stakes = C.astype(np.float32), stakes.astype(np.float32)
    lengths = np.sqrt(np.diag(C)) + 1e-9
    alike, fresh, picks = C / np.outer(lengths, lengths), np.ones(len(C)), np.empty(n, int)
    for turn in range(n):
        variance = np.maximum(np.diag(C), 0)
        noise = variance.mean() + 1e-9
        gain = (C * C) @ stakes / (variance + noise)
        best = picks[turn] = np.where(fresh > 0, gain * fresh, -np.inf).argmax()
        # A copy of a picked row comes last, however much doubt is left about it.
        fresh = np.minimum(fresh, np.clip(200 * (1 - alike[best]), 1e-9, 1))
        fresh[best], column = 0.0, C[best] / np.sqrt(variance[best] + 0.1 * noise)
        C -= np.outer(column, column)
    return picks
