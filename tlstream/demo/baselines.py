"""What could be had without tlstream, measured on the same held-out rows."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

DRAWS = 12
"""One draw of a few labels is mostly luck, so each size is a mean of this many."""
FEWEST_LABELS = 4
"""With fewer, most draws hold one class or a lone row of the other."""

Labelled = tuple[np.ndarray, np.ndarray]


def accuracy(learner: BaseEstimator, train: Labelled, test: Labelled) -> float:
    (X, y), (X_test, y_test) = train, test
    if len(set(y)) == 1:
        return float(np.mean(y_test == y[0]))
    scaler = StandardScaler().fit(X)
    return float(np.mean(learner.fit(scaler.transform(X), y).predict(scaler.transform(X_test)) == y_test))


class TargetOnly:
    """The learning curve without a source: at each size, the better of an SVM and logistic regression.

    Parameters
    ----------
    pool, test : (X, y)
        The target's rows from which labels are drawn, and those that are held out.
    seed : int
        Decides the draws.

    Attributes
    ----------
    sizes, accuracies : ndarray
        Numbers of labels, doubling up to the pool's, and the mean accuracy with each.
    """

    def __init__(self, pool: Labelled, test: Labelled, seed: int) -> None:
        X, y = pool
        rng = np.random.default_rng(seed)
        orders = [rng.permutation(len(y)) for _ in range(DRAWS)]

        def mean(learner: BaseEstimator, size: int) -> float:
            return float(np.mean([accuracy(learner, (X[rows[:size]], y[rows[:size]]), test) for rows in orders]))

        self.sizes = FEWEST_LABELS * 2 ** np.arange(int(np.log2(len(y) / FEWEST_LABELS)) + 1)
        self.accuracies = np.array(
            [max(mean(SVC(), size), mean(LogisticRegression(), size)) for size in self.sizes.tolist()]
        )

    def accuracy(self, labels: int) -> float:
        return float(np.interp(np.log(labels), np.log(self.sizes), self.accuracies))

    def labels_to_reach(self, wanted: float) -> int:
        """Where the curve first gets there, or the largest size if it never does."""
        first = next((n for n, reached in enumerate(self.accuracies) if reached >= wanted), None)
        if first is None:
            return int(self.sizes[-1])
        ends = slice(max(first - 1, 0), first + 1)
        return round(np.exp(np.interp(wanted, self.accuracies[ends], np.log(self.sizes[ends]))))
