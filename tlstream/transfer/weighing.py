"""The experts' weights before any label, from the sources' held-out rows and from how the target differs.

Experts come in two families. Those that go column by column (trees, the additive model) win on tables of mixed
columns. Those that measure distances between rows (kernels) win on sensors, images and text, and can undo a shift
that moves most numbers at once. A family with next to no weight is left out, so that predicting does not pay for it.
"""

import numpy as np
from scipy.special import expit

from tlstream.tables.kinds import CATEGORY, NUMBER
from tlstream.transfer.experts.expert import Expert
from tlstream.transfer.features.design import of_kind
from tlstream.transfer.shift import Shift
from tlstream.transfer.training import KERNEL_ROWS, Training

Key = tuple[str, str]
"""An expert's name, and its source's or ""."""

# The kernels' log odds: at the start; for each unit of the typical number's squared shift, of the share of columns
# that are categories, and of the log ratio of the two families' errors. Halving or doubling one moves the mean loss on
# the tuning tasks by under 0.3.
KERNEL_ODDS, BROAD_SHIFT, CATEGORIES, LEAD = 1.5, 5.0, -14.0, -14.0
NUMBERS_FINER = 20  # an error on numbers is far less a matter of luck than one on classes
LUCKY_ROWS = 300  # a lead on this many held-out rows is half luck
ERROR_FLOOR = 0.05  # errors below this differ by luck
MERIT = {"kernels": 1.0, "columns": 3.0, "svm": 6.0}  # weights fall with this power of the error on the source
UNMATCHED = 10.0  # and with e to this times the squared MMD that KMM leaves, for kernels on rows as they are
ALIKE = 0.01  # the squared MMD below which the domains are about the same
NEGLIGIBLE = 0.04  # an expert with less weight would cost as much time as any other


def kernel_share(training: Training, experts: dict[Key, Expert], shift: Shift) -> float:
    """The weight of the kernels' family."""
    if not training.has_target:
        return 0.0
    kernels, columns = (
        [e.unexplained for e in experts.values() if e.family == name] for name in ("kernels", "columns")
    )
    if kernels and not columns:
        return 1.0
    categories, numbers = (
        len(of_kind(training.kinds, training.target.X.shape[1], kind)) for kind in (CATEGORY, NUMBER)
    )
    odds = KERNEL_ODDS + BROAD_SHIFT * shift.typical**2 + CATEGORIES * categories / max(categories + numbers, 1)
    if kernels:
        judged = sum(int(source.held_out.sum()) for source in training.sources)
        odds += (
            LEAD * judged / (judged + LUCKY_ROWS) * np.log((min(kernels) + ERROR_FLOOR) / (min(columns) + ERROR_FLOOR))
        )
    share = float(expit(odds))
    return 0.0 if share < 2 * NEGLIGIBLE and training.one_hot else 1.0 if share > 1 - 2 * NEGLIGIBLE else share


def prior_weights(training: Training, experts: dict[Key, Expert], share: float, shift: Shift) -> np.ndarray:
    """In the order of `experts`. A source counts for more if it explains its own labels well, and has many."""
    weights = np.zeros(len(experts))
    families = np.array([expert.family for expert in experts.values()])
    errors = np.array([expert.unexplained for expert in experts.values()]) + ERROR_FLOOR / (
        2 if training.classes is not None else NUMBERS_FINER
    )
    for source in training.sources:
        report = shift.reports.get(source.name, {"mmd_before": 0.0, "mmd_after": 0.0})
        unmatched = np.exp(-UNMATCHED * share * report["mmd_after"] ** 2)
        priors = np.array(
            [e.prior * (1 if e.aligns else unmatched) * (own == source.name) for (_, own), e in experts.items()]
        )
        own = np.zeros(len(experts))
        for family, total in (("kernels", share), ("columns", 1 - share)):
            merit = priors * (families == family) / errors ** MERIT[family]
            own += total * merit / (merit.sum() or 1.0)
        # The SVM may lead only where it has seen more rows than the kernels, and the target is like the source.
        svm, rival = families == "svm", errors[own > 0].min(initial=np.inf)
        lead = (
            1
            + np.exp(-(report["mmd_before"] ** 2) / ALIKE)
            * np.log2(1 + source.summary.sample.rows / KERNEL_ROWS) ** 2
            / 8
        )
        own[svm] = priors[svm] * np.minimum(rival / errors[svm], lead) ** MERIT["svm"]
        own[own < NEGLIGIBLE * own.sum()] = 0.0
        weights += own / own.sum() * len(source.Y) ** 0.5 / errors[own > 0].min()
    return weights / (weights.sum() or 1.0)
