"""Whether the labels are a fair draw from the target, or were chosen by their class, as reported frauds are."""

import numpy as np
from scipy.special import gammaln

CHOSEN_ODDS = 0.05  # before any label, that labels are chosen by class
FAIR_ROWS = 6.0  # the expected shares are worth this many rows, for the target's may really be quite different
CHOSEN_ROWS = 0.2  # for each class; labels that are chosen by class are often nearly all of one
TRUST = 0.7  # the model's probabilities are mixed with the shares, since they are too sure in a new place
UNLIKELY = 0.01  # the chance of a run of one class below which it was no fair draw
ROUNDS = 20  # of iterative scaling, which settles in far fewer
SURPRISING, LEAST_ODDS = 6.0, 2.0  # a χ² with one degree of freedom; and an odds ratio below which no harm is done


def reweighted(P: np.ndarray, odds: np.ndarray | float) -> np.ndarray:
    P = P * odds
    return P / P.sum(axis=1, keepdims=True)


def _log_chance(counts: np.ndarray, rows: np.ndarray) -> float:
    """Of a sequence with these class counts, if its shares are Dirichlet with these parameters."""
    each = (gammaln(counts + rows) - gammaln(rows)).sum()
    return float(each + gammaln(rows.sum()) - gammaln(counts.sum() + rows.sum()))


class Sampling:
    """`odds` multiply the target's class probabilities into those of a labelled row; None if they are the same.

    A real change of shares and a choice by class can give the same labels. They differ in the rows: those chosen by
    class look like their class, and not like the unlabelled rows. Labels that are all of one class cannot show a
    share at all, so they never move it; they are called unfair once chance is an unlikely cause.

    >>> P = np.random.default_rng(0).beta(1, 9, (60, 1)) * [-1, 1] + [1, 0]
    >>> Sampling(np.eye(2)[[1] * 8], P[:8], P.mean(axis=0), np.ones(2, bool), False).fair
    False
    >>> Sampling(np.eye(2)[[0] * 40 + [1] * 20], P, P.mean(axis=0), np.ones(2, bool), False).fair
    True
    """

    def __init__(
        self, Y: np.ndarray, P: np.ndarray, expected: np.ndarray, known: np.ndarray, representative: bool
    ) -> None:
        """`P` are the probabilities that the labelled rows got before any label, and `expected` the target's mean.

        Only the `known` classes are held against the labels. None are, if they are known to be `representative`.
        """
        counts, expected = Y.sum(axis=0), expected + 1e-9
        self.label_shares, self.expected_shares, self.fair = counts / max(len(Y), 1), expected, True
        self.odds: np.ndarray | None = None
        if representative:
            return
        if np.count_nonzero(counts) == 1 and counts[known].any():
            self.fair = bool(expected[counts.argmax()] ** len(Y) >= UNLIKELY)
        elif np.count_nonzero(counts[known]) < 2:
            return
        else:
            rows = Y[:, known].any(axis=1)
            self.fair = not _chosen_by_class(
                counts[known], reweighted(P[rows][:, known] + 1e-9, 1.0), expected[known] / expected[known].sum()
            )
            if self.fair:
                return
        shares = (counts + expected / 2) / (len(Y) + 0.5)
        self.odds = shares / expected
        for _ in range(ROUNDS):
            self.odds *= shares / reweighted(P + 1e-9, self.odds).mean(axis=0)


def _chosen_by_class(counts: np.ndarray, P: np.ndarray, expected: np.ndarray) -> bool:
    shares, said = counts / len(P), P.sum(axis=0)
    # Rows that merely look unusual, as those from `ask` do, have the labels that the model gives them.
    odds = np.log((counts + 0.5) / (said + 0.5) * (len(P) - said + 0.5) / (len(P) - counts + 0.5))
    surprising = ((counts - said) ** 2 / (said + 1) > SURPRISING) & (np.abs(odds) > np.log(LEAST_ODDS))
    if (counts - said) @ (shares - expected) <= 0 or not surprising.any():
        return False
    by_labels = _log_chance(counts, np.full(len(counts), CHOSEN_ROWS)) - _log_chance(counts, FAIR_ROWS * expected)
    by_rows = np.log((TRUST * P + (1 - TRUST) * expected) @ (shares / expected)).sum()
    return bool(np.log(CHOSEN_ODDS) + by_labels + by_rows > 0)
