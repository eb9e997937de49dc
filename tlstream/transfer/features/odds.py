"""Between probabilities and log odds, which are one column for two classes, and else a column for each."""

import numpy as np
from scipy.special import expit

LEAST_PROBABILITY = 1e-9  # keeps logs finite
_SIGNS = np.array([-1.0, 1.0])


def normalised_exp(logs: np.ndarray) -> np.ndarray:
    """The softmax of each row. SciPy's takes several times as long on one row."""
    P = np.exp(logs - logs.max(axis=1, keepdims=True))
    return P / P.sum(axis=1, keepdims=True)


def from_log_odds(scores: np.ndarray) -> np.ndarray:
    """
    >>> from_log_odds(to_log_odds(np.array([[0.25, 0.75]]))).round(6).tolist()
    [[0.25, 0.75]]
    """
    return expit(scores * _SIGNS) if scores.shape[1] == 1 else normalised_exp(scores)


def to_log_odds(P: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(P, LEAST_PROBABILITY))
    return logs[:, 1:] - logs[:, :1] if P.shape[1] == 2 else logs
