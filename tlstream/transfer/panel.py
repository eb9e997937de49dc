"""The panel: the sources' experts, their weights before any label, and the features in which labels correct them."""

from typing import Any

import numpy as np

from tlstream.state import stored
from tlstream.tables.kinds import CATEGORY, NUMBER
from tlstream.transfer.correction.likelihoods import Likelihood, ManyClasses, Numbers, TwoClasses
from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.experts.incumbent import Incumbent
from tlstream.transfer.experts.linear import linear_block
from tlstream.transfer.experts.roster import OF_A_SOURCE
from tlstream.transfer.experts.tlmpm import MOST_CLASSES, MinimaxSpace
from tlstream.transfer.experts.transfer import kernel_block
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.design import of_kind
from tlstream.transfer.shift import Extent, Shift
from tlstream.transfer.training import ALIGNING, Training, coded

Key = tuple[str, str]
"""An expert's name, and its source's or ""."""

W = dict(
    k0=0.0,
    broad=5.0,
    lead=12.0,
    cat=12.0,
    kappa=1.5,
    ckappa=3.0,
    svm=0.3,
    skappa=6.0,
    unal=10.0,
    least=0.04,
    noisek=0.35,
    floor=0.3,
    power=0.4,
    trees=3.0,
    additive=1.0,
    transfer=2.0,
    aligned=2.0,
    linear=1.0,
    neighbours=1.5,
    self_trained=2.5,
    graph=1.0,
    source=1.0,
    alike=0.01,
)
COLUMNS_RANK = 128
LEAST_PROBABILITY = 1e-4  # where boosting starts from a class that the opinion rules out
KNOWN_VALUES = 256
FARTHEST = 1.5
UNALIGNED = ("source", "transfer", "neighbours")
EXACT = ("source", "trees", "additive", "incumbent")


def fit_experts(training: Training) -> dict[Key, Expert]:
    kinds = [kind for kind in OF_A_SOURCE if training.has_target or kind.family != "kernels"]
    experts = {(kind.name, source.name): kind.fit(source) for source in training.sources for kind in kinds}
    return {key: expert for key, expert in experts.items() if expert}


def kernel_share(training: Training, experts: dict[Key, Expert], shift: Shift) -> float:
    best = {
        family: min([e.unexplained for e in experts.values() if e.family == family], default=None)
        for family in ("kernels", "columns")
    }
    if not training.has_target:
        return 0.0
    width = training.target.X.shape[1]
    categories = len(of_kind(training.kinds, width, CATEGORY)) / max(
        len(of_kind(training.kinds, width, CATEGORY, NUMBER)), 1
    )
    odds = W["k0"] + W["broad"] * shift.typical**2 - W["cat"] * categories
    if best["kernels"] is not None and best["columns"] is not None:
        odds -= W["lead"] * np.log((best["kernels"] + 0.05) / (best["columns"] + 0.05))
    elif training.sources:
        return 1.0
    share = float(1 / (1 + np.exp(-odds)))
    return 0.0 if share < W["least"] and training.one_hot else 1.0 if share > 1 - W["least"] else share


def prior_weights(experts: dict[Key, Expert], share: float, shift: Shift) -> np.ndarray:
    weights = np.zeros(len(experts))
    names, sources = np.array(list(experts)).reshape(-1, 2).T
    families = np.array([expert.family for expert in experts.values()])
    losses = np.array([expert.unexplained for expert in experts.values()]) + 0.02
    for source in np.unique(sources):
        report = shift.reports.get(source, {"mmd_before": 0.0, "mmd_after": 0.0})
        alike = np.exp(-(report["mmd_before"] ** 2) / W["alike"])
        own = np.array([W[name] for name in names]) * (sources == source)
        own[np.isin(names, UNALIGNED)] *= np.exp(-W["unal"] * share * report["mmd_after"] ** 2)
        mine = np.zeros(len(own))
        for family, total, power in (("kernels", share, W["kappa"]), ("columns", 1 - share, W["ckappa"])):
            merit = own * (families == family) * losses**-power
            mine += total * merit / (merit.sum() or 1.0)
        rival = losses[(sources == source) & (families != "svm")].min(initial=np.inf)
        svm = (families == "svm") & (sources == source)
        mine[svm] = own[svm] * W["svm"] * np.minimum(rival / losses[svm], 1 + 2 * alike) ** W["skappa"]
        mine[mine < W["least"] * mine.sum() * 0.5] = 0.0
        weights += mine / mine.sum()
    return weights / (weights.sum() or 1.0)


@stored("Panel")
class Panel:
    """Immutable, and made without any target label.

    As a basis, it is the latent scores of the experts with weight, in the shape (rows, outputs, experts).
    """

    def __init__(self, training: Training, incumbent: Incumbent | None, settings: dict[str, Any], outputs: int) -> None:
        self.design, self.least_probability = training.design, LEAST_PROBABILITY
        self.classes, self.kinds, self.settings = training.classes, training.kinds, settings
        self.experts = fit_experts(training)
        self.shift = Shift(training)
        self.kernel_share = kernel_share(training, self.experts, self.shift)
        self.weights = prior_weights(self.experts, self.kernel_share, self.shift)
        if incumbent:
            self.weights = np.append(self.weights * (1 - incumbent.prior), incumbent.prior if self.experts else 1.0)
            self.experts[incumbent.name, ""] = incumbent
        self.active = [key for key, weight in zip(self.experts, self.weights, strict=True) if weight]
        self.weights = self.weights[self.weights > 0]
        known = self._known(training, incumbent, outputs)
        self.likelihood = self._likelihood(training, known)
        self.usual = self.likelihood.latent(known.mean(axis=0, keepdims=True), True)[0]
        if training.sources:
            self.usual = self.likelihood.latent(np.mean([s.mean for s in training.sources], axis=0)[None], True)[0]
        self.blocks = self._blocks(training) if training.has_target else {}
        few = self.classes is not None and len(self.classes) <= MOST_CLASSES
        self.minimax = MinimaxSpace(training) if few and training.has_target else None
        self._measure(training)
        self.known = self.residuals = self.extent = self.site_spread = None
        if self.classes is None:
            self.known = (
                np.quantile(known, np.linspace(0, 1, KNOWN_VALUES), axis=0, method="nearest") if self.active else None
            )
            self.residuals, self.extent = self._calibrate(training, known), Extent(training)
        if training.target.site_moments is not None and training.sources:
            self.site_spread = self._site_spread(training)

    def _held_out(self, training: Training) -> tuple[Batch, np.ndarray, np.ndarray] | None:
        """The first source's held-out rows, their labels, and its trees' latent scores."""
        source = training.sources[0] if training.sources else None
        if source is None or not (trees := self.experts.get(("trees", source.name))):
            return None
        batch = source.large.batch.take(np.flatnonzero(source.held_out))
        return (
            batch,
            coded(source.large.y[source.held_out], self.classes),
            self.likelihood.latent(trees.scores(batch), True),
        )

    def _calibrate(self, training: Training, known: np.ndarray) -> np.ndarray | None:
        """Settle how the noise grows with the amount. Return the source's held-out errors, in units of the noise."""
        likelihood = self.likelihood
        assert isinstance(likelihood, Numbers)
        likelihood.expect_amounts(known)
        if (held := self._held_out(training)) is None:
            return None
        _, Y, F = held
        likelihood.learn_power(F, errors := likelihood.latent(Y, True) - F)
        errors = errors / likelihood.scale(F)[:, None]
        return errors / (np.sqrt((errors**2).mean()) or 1.0)

    def _site_spread(self, training: Training) -> float | None:
        """The standard deviation of the source's own sites' levels, in units of the noise, if it has several."""
        if (held := self._held_out(training)) is None:
            return None
        batch, Y, F = held
        codes = training.target.site_moments.codes(batch.X)
        there = ~np.isnan(codes)
        errors = ((Y - self.likelihood.answer(F, F)) / self.likelihood.scale(F)[:, None])[there]
        _, which, counts = np.unique(codes[there], return_inverse=True, return_counts=True)
        if len(counts) < 3 or not errors.var(axis=0).sum():
            return None
        sums = np.array([np.bincount(which, column - column.mean()) for column in errors.T])
        return float(
            np.sqrt(max(((sums**2 / counts).sum() / errors.var(axis=0).sum() - len(counts) + 1) / len(errors), 0.0))
        )

    def _known(self, training: Training, incumbent: Incumbent | None, outputs: int) -> np.ndarray:
        """Values like the labels: the sources', or else the incumbent's."""
        if training.sources:
            return np.vstack([source.Y[source.fair] for source in training.sources])
        said = incumbent.scores(training.target) if incumbent else np.empty((0, outputs))
        said = said[np.isfinite(said).all(axis=1)]
        if self.classes is not None and not len(said):
            return np.full((1, len(self.classes)), 1 / len(self.classes))
        return said if len(said) else np.zeros((1, outputs))

    def _likelihood(self, training: Training, known: np.ndarray) -> Likelihood:
        missed = min([expert.unexplained for expert in self.experts.values()], default=1.0)
        missed = missed if training.sources else 0.5
        if self.classes is None:
            return Numbers.like(known, min(missed, 1.0) + W["floor"] ** 2)
        if len(self.classes) == 2:
            return TwoClasses(float(known.mean(axis=0).min()))
        count, share = len(self.classes), self.kernel_share * bool(training.sources)
        noise = share * W["noisek"] ** 2 + (1 - share) * max(missed * (1 - (known.mean(axis=0) ** 2).sum()), 0.05)
        return ManyClasses(count, noise / count, 1 + W["power"] * (share if self.experts else 1))

    def _blocks(self, training: Training) -> dict[str, Block]:
        blocks: dict[str, Block] = {}
        for expert in {name: self.experts[name, source] for name, source in reversed(self.active)}.values():
            blocks |= expert.blocks(training)
        if (one_hot := training.one_hot) and self.kernel_share < 1:
            smooth = one_hot.smooth(one_hot.shares(training.reference))
            blocks["columns"] = Block(one_hot, smooth, training.reference, COLUMNS_RANK)
        if self.kernel_share or not one_hot:
            blocks |= {view: kernel_block(training, view) for view in ALIGNING if view not in blocks}
            blocks["linear"] = blocks.get("linear") or linear_block(training)
        return dict(sorted(blocks.items()))

    def _measure(self, training: Training) -> None:
        """Where the opinion lies on the target's rows, and how far that is from where it lies on the sources'."""
        start = self.start(training.reference)
        self.centre, self.spread = start.mean(axis=0), float(np.sqrt(start.var(axis=0).sum()))
        self.expected = self.likelihood.answer(start, start).mean(axis=0)
        self.moved = 0.4
        if training.sources and training.has_target:
            # Experts that align the domains see no shift, so it is measured by those that take rows as they are.
            gaps = []
            for source in training.sources:
                expert = self.experts.get(("trees", source.name)) or self.experts["source", source.name]
                theirs = self.likelihood.latent(expert.scores(training.target), expert.name in EXACT)
                ours = self.likelihood.latent(expert.scores(source.small.batch), expert.name in EXACT)[source.fair]
                gaps.append(
                    np.linalg.norm(theirs.mean(axis=0) - ours.mean(axis=0)) / (np.sqrt(ours.var(axis=0).sum()) + 1e-9)
                )
            self.moved = float(min(np.mean(gaps), FARTHEST))
            self.moved = float(
                min(
                    self.moved
                    + W.get("mmd", 5.0) * np.mean([r["mmd_after"] ** 2 for r in self.shift.reports.values()] or 0),
                    FARTHEST,
                )
            )

    def __call__(self, batch: Batch) -> np.ndarray:
        latent = np.empty((len(batch), len(self.usual), len(self.active)))
        for place, key in enumerate(self.active):
            latent[:, :, place] = self.likelihood.latent(self.experts[key].scores(batch), key[0] in EXACT)
        if self.active and self.active[-1][0] == Incumbent.name and (gaps := np.isnan(latent[:, :, -1])).any():
            others = self.weights[:-1]
            fallback = latent[:, :, :-1] @ (others / others.sum()) if len(others) else self.usual
            latent[:, :, -1] = np.where(gaps.any(axis=1, keepdims=True), fallback, latent[:, :, -1])
        return latent

    def start(self, batch: Batch) -> np.ndarray:
        """The latent scores before any label."""
        return batch[self] @ self.weights if self.active else np.tile(self.usual, (len(batch), 1))

    def answer(self, batch: Batch) -> np.ndarray:
        start = self.start(batch)
        return self.likelihood.answer(start, start)
