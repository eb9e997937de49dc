"""How far labels are expected to move the experts' opinion, before the evidence says otherwise.

A block's figure is its prior standard deviation, in units of a label's noise. Blocks that are not listed take `BLOCK`.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tlstream.transfer.correction.solver import Prior

if TYPE_CHECKING:
    from tlstream.transfer.panel import Panel

P = dict(
    many=1.0,
    nu=4.0,
    nun=0.1,
    avg=0.0,
    temper=1.0,
    level=0.4,
    levelk=0.2,
    opinions=0.1,
    columns=0.1,
    leaves=0.15,
    novel=0.3,
    effects=0.1,
    kernel=0.6,
    graph=1.2,
    linear=0.6,
    slope=0.1,
    slopek=0.2,
    models=0.5,
    modelsk=0.6,
    learn=0.12,
    firm=3.0,
    firm1=3.0,
    calm=0.3,
    gain=1.5,
    reg=1.6,
    logit=2.3,
    kbin=0.5,
    kreg=1.0,
    wary=2.0,
    warylevel=1.0,
    waryop=1.5,
    doubt=0.02,
    tau=0.5,
    root=0.5,
)
BY_COLUMN = ("columns", "leaves", "novel", "effects")
WITHOUT_SOURCE = ("level", "columns", "own", "root", "linear")


class Belief(NamedTuple):
    """A hypothesis on the sources: whether their opinion is the starting point, and whether it may be used at all."""

    trusts: bool
    uses: bool


TRUSTING, WARY, ALONE = Belief(True, True), Belief(False, True), Belief(False, False)


def block_prior(panel: "Panel", widths: dict[str, int], belief: Belief, noise: float, fair: bool) -> Prior:
    """`noise` is the variance that the figures are in units of."""
    share, moved = panel.kernel_share, P["calm"] + P["gain"] * panel.moved
    binary, numbers = panel.likelihood.noise is None, panel.classes is None
    deviations = []
    for name in widths:
        if not belief.trusts:
            usual = {"level": P["warylevel"], "opinions": P["waryop"]}.get(name, P["wary"] / np.sqrt(len(widths)))
            deviation = usual * (belief.uses or name in WITHOUT_SOURCE)
        elif name in ("level", "opinions"):
            deviation = (P[name] * moved * (1 - share) + P["levelk" if name == "level" else name] * share) * (
                P["reg"] if numbers else 1
            )
        elif name in BY_COLUMN:
            deviation = (
                P[name]
                * (moved ** P["root"] if name != "novel" else 1)
                * (P["reg"] if numbers else 1 if binary else P["many"])
            )
        else:
            deviation = (
                P.get(name, P["kernel"])
                * np.sqrt(share)
                * (P["kbin"] if binary else P["kreg"] if numbers else 1)
                * min(moved, 1) ** P["root"]
            )
        deviations.append(deviation * (fair or name != "level"))
    sizes = np.array(list(widths.values()))
    variances = np.square(deviations) * (P["logit"] ** 2 if binary else noise) + 1e-18
    return Prior(np.repeat(np.arange(len(sizes)), sizes), variances, np.where(sizes == 1, P["firm1"], P["firm"]))


def shared_prior(panel: "Panel", experts: int, learning: int, belief: Belief) -> Prior:
    """For the slope, the experts of the sources, and those of the labels."""
    share, moved = panel.kernel_share, P["calm"] + P["gain"] * panel.moved
    slope = (P["slope"] * moved * (1 - share) + P["slopek"] * share) if belief.trusts else 0.3
    models = (P["models"] * (1 - share) + P["modelsk"] * share) * min(moved, 1) ** P["root"]
    deviations = np.array([slope * belief.uses, models * belief.uses, P["learn"]])
    return Prior(
        np.repeat(np.arange(3), [1, experts, learning]),
        deviations**2 + 1e-18,
        np.array([P["firm1"], P["firm"], P["firm1"]]),
    )


def site_prior(panel: "Panel", widths: dict[str, int], noise: float) -> Prior:
    """For a site's own weights: those of the blocks, and then its slope."""
    usual = block_prior(panel, widths, TRUSTING, noise, True)
    unit = P["logit"] ** 2 if panel.likelihood.noise is None else noise
    level = P.get("slevel", 0.15) ** 2 + (panel.site_spread or 0.0) ** 2
    share = P.get("sshare", 0.3) * (1 - panel.kernel_share) + P.get("ssharek", 0.8) * panel.kernel_share
    variances = np.r_[unit * level, share**2 * usual.variances[1:], unit * P.get("sslope", 0.07) ** 2]
    return Prior(np.r_[usual.blocks, len(widths)], variances, np.r_[usual.firmness, P["firm1"]])
