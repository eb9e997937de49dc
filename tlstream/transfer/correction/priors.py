"""How far labels are expected to move the experts' opinion, before their evidence says otherwise.

Figures are prior standard deviations: of a block in units of a label's noise, and of a shared coefficient as it is.
A pair holds one for the experts that go column by column, and one for the kernels. They were chosen on the tuning
tasks of docs/transfer-results.md, where halving or doubling any one moves the mean loss by under 0.3.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tlstream.transfer.correction.solver import Prior
from tlstream.transfer.panel import Panel

# The priors of the first family are multiplied by CALM + MOVE · how far the target has moved: the level's and the
# slope's by that, and the others' by its root. So a few labels do no harm where little has changed.
CALM, MOVE = 0.3, 1.5
# The level, the slope on the opinion, and the experts' weights.
LEVEL, SLOPE, EXPERTS = (0.31, 0.2), (0.1, 0.1), (0.5, 0.6)
LEARNING = 0.12  # the weight of an expert of the labels
BY_COLUMN = {"opinions": 0.1, "columns": 0.1, "leaves": 0.15}
NOVEL = 0.3  # the effects of values that the sources never had
KERNEL, GRAPH = 1.0, 2.1  # times the square of the share of the sources' labels that can be explained at all
LEAST_EXPLAINED = 0.3  # so that labels can still reshape a noisy task
NUMBERS = 1.6  # a number's level and effects move further between places than a class's odds
LOG_ODDS_NOISE = 2.3  # 1 / √(p(1 - p)), at a typical p of a quarter
FIRM, FIRM_ALONE = 4.0, 1.5  # how many features' worth of evidence holds a block's variance, and one coefficient's
LUCKY_LABELS = 200  # over the labels, added to the level's: the class shares of a few labels are largely luck
COMMON_FIRM = (40.0, 3.0)  # and a factor on all blocks, for classes and for numbers, whose evidence is clearer
WARY_LEVEL, WARY_SLOPE, WARY_OPINIONS, WARY_BLOCKS = 1.0, 1.1, 1.5, 2.0  # the last is for all blocks together
SITE_LEVEL, SITE_SLOPE, SITE_BLOCKS = 0.15, 0.07, (0.5, 0.8)  # the last is a share of the shared block's
WITHOUT_SOURCE = ("level", "columns", "own", "root", "linear")
NEVER = 1e-18  # the variance of a weight that must stay 0

MISLEADING_ODDS = (0.02, 0.05)  # the odds, before any label, that the sources mislead
CAUTION = (4.0, 2.5)  # held-out errors are no likelihood, so it takes this many rows to be as sure as of one


class Belief(NamedTuple):
    """A hypothesis on the sources: whether their opinion is the starting point, and whether it may be used at all."""

    trusts: bool
    uses: bool


TRUSTING, WARY, ALONE = Belief(True, True), Belief(False, True), Belief(False, False)


def _mixed(panel: Panel, pair: tuple[float, float], factor: float = 1.0) -> float:
    return (1 - panel.kernel_share) * factor * pair[0] + panel.kernel_share * pair[1]


def _trusting(panel: Panel, name: str) -> float:
    moved, unit = CALM + MOVE * panel.moved, NUMBERS if panel.classes is None else 1.0
    if name == "level":
        return unit * _mixed(panel, LEVEL, moved)
    if name == "novel":
        return unit * NOVEL
    if name in BY_COLUMN:
        return unit * BY_COLUMN[name] * moved**0.5
    explained = max(1 - panel.unexplained, LEAST_EXPLAINED)
    return (GRAPH if name == "graph" else KERNEL) * explained**2 * (panel.kernel_share * min(moved, 1.0)) ** 0.5


def _wary(panel: Panel, name: str, uses_source: bool) -> float:
    usual = {"level": WARY_LEVEL, "opinions": WARY_OPINIONS}.get(name, WARY_BLOCKS / len(panel.widths) ** 0.5)
    return usual * (uses_source or name in WITHOUT_SOURCE)


def _unit(panel: Panel, noise: float) -> float:
    return LOG_ODDS_NOISE**2 if panel.likelihood.noise is None else noise


def block_prior(panel: Panel, widths: dict[str, int], belief: Belief, noise: float, labels: float, fair: bool) -> Prior:
    """`noise` is a label's variance. If the `labels` are no `fair` sample, they cannot move the level."""
    deviations = np.array(
        [_trusting(panel, name) if belief.trusts else _wary(panel, name, belief.uses) for name in widths]
    )
    deviations[0] *= fair
    sizes = np.array(list(widths.values()))
    variances = deviations**2 * _unit(panel, noise) + NEVER
    firmness = np.where(sizes == 1, FIRM_ALONE, FIRM)
    firmness[0] += LUCKY_LABELS / max(labels, 1) * (panel.classes is not None)
    return Prior(np.repeat(np.arange(len(sizes)), sizes), variances, firmness, COMMON_FIRM[panel.classes is None])


def shared_prior(panel: Panel, learning: int, belief: Belief) -> Prior:
    """For the slope, the sources' experts, and so many experts of the labels."""
    moved = CALM + MOVE * panel.moved
    slope = _mixed(panel, SLOPE, moved) if belief.trusts else WARY_SLOPE
    experts = _mixed(panel, EXPERTS) * min(moved, 1.0) ** 0.5
    deviations = np.array([slope * belief.uses, experts * belief.uses, LEARNING])
    blocks = np.repeat(np.arange(3), [1, len(panel.active), learning])
    return Prior(blocks, deviations**2 + NEVER, np.array([FIRM_ALONE, FIRM, FIRM]))


def site_prior(panel: Panel, widths: dict[str, int], noise: float) -> Prior:
    """For a site's own weights: those of the blocks, and then its slope."""
    usual, unit = block_prior(panel, widths, TRUSTING, noise, np.inf, True), _unit(panel, noise)
    level, blocks = SITE_LEVEL**2 + panel.site_spread**2, _mixed(panel, SITE_BLOCKS) ** 2 * usual.variances[1:]
    variances = np.r_[unit * level, blocks, unit * SITE_SLOPE**2]
    return Prior(np.r_[usual.blocks, len(widths)], variances, np.r_[usual.firmness, FIRM_ALONE])


def belief_odds(panel: Panel, labels: float, errors: np.ndarray) -> np.ndarray:
    """The probabilities of `TRUSTING` and `WARY`, from the held-out squared error of each on so many labels."""
    return softmax(np.log([1, _mixed(panel, MISLEADING_ODDS)]) - labels / _mixed(panel, CAUTION) * np.log(errors))


def level_variance(panel: Panel) -> float:
    """The variance of the level before any label. An incumbent alone is taken at its word."""
    return _trusting(panel, "level") ** 2 * _unit(panel, 1.0) * (panel.has_sources and bool(panel.blocks))
