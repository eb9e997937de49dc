"""Choose settings one at a time, by a held-out loss."""

from collections.abc import Callable, Mapping, Sequence

CLEAR_GAIN = 0.99  # a few labels make the loss noisy, so a setting moves only for a gain of 1% or more


def descend(
    loss: Callable[..., float], start: dict[str, float], grids: Mapping[str, Sequence[float]]
) -> dict[str, float]:
    """Try each grid in turn, with the other settings at the best values so far. `loss` takes them as keywords.

    >>> descend(lambda x, y: 1 + (x - 2) ** 2 + y, {"x": 0, "y": 5}, {"x": range(4)})
    {'x': 2, 'y': 5}
    """
    best, least = start, loss(**start) if grids else 0.0
    for name, values in grids.items():
        trials = [{**best, name: value} for value in values if value != best[name]]
        found, trial = min(((loss(**trial), trial) for trial in trials), key=lambda scored: scored[0])
        if found < CLEAR_GAIN * least:
            best, least = trial, found
    return best
