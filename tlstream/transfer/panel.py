"""The panel: the sources' experts, their weights before any label, and the features in which labels correct them."""

from typing import Any

import numpy as np

from tlstream.kernels.nystroem import stack
from tlstream.transfer.correction.likelihoods import Likelihood, ManyClasses, Numbers, TwoClasses
from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.experts.incumbent import Incumbent
from tlstream.transfer.experts.linear import linear_block
from tlstream.transfer.experts.roster import OF_A_SOURCE
from tlstream.transfer.experts.tlmpm import MOST_CLASSES, MinimaxSpace
from tlstream.transfer.experts.transfer import kernel_block
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.shift import Extent, Shift
from tlstream.transfer.sites.moments import SiteLikeness
from tlstream.transfer.source_errors import SourceErrors
from tlstream.transfer.training import ALIGNING, Source, Training
from tlstream.transfer.weighing import Key, kernel_share, prior_weights

COLUMNS_RANK = 128  # of the columns' block; the correction costs the square of all blocks' ranks
MOST_OPINIONS = 64  # classes; with more, no map between their scores is learned
TAUGHT_ROWS = 5  # of a class in the sources; fewer say nothing of its share
KNOWN_VALUES = 256  # of the sources' labels, against which a target's placeholders stand out
UNMATCHED = 5.0  # times the squared MMD that KMM leaves, which counts as so many standard deviations moved
FARTHEST, UNKNOWN_MOVE = 1.5, 0.4  # the most that counts; and what is assumed without a source's rows
# A label's noise, as a share of the labels' variance: without a source; what a number's is at least in a new place;
# and that of many classes for kernels, whose errors on the source say little of those on the target.
UNKNOWN_NOISE, LEAST_NOISE, KERNEL_NOISE = 0.5, 0.09, 0.25
SHARPENING = 0.4  # an average of kernel experts is this much too unsure


def fit_experts(training: Training) -> dict[Key, Expert]:
    """The kernels wait for target rows, since they are there to adapt to them."""
    kinds = [kind for kind in OF_A_SOURCE if training.has_target or kind.family != "kernels"]
    experts = {(kind.name, source.name): kind.fit(source) for source in training.sources for kind in kinds}
    return {key: expert for key, expert in experts.items() if expert}


class Panel:
    """Made without any target label. As a basis, it is the `active` experts' latent scores: (rows, outputs, experts).

    Attributes
    ----------
    experts, active, weights : all experts; the keys of those with weight; and their weights.
    offsets, taught : what is added to their latent scores; and the classes whose shares they can know.
    likeness : with sites, how near each lies to the sources.
    kernel_share : see `weighing`.
    unexplained : the least share of the labels' variance that an expert misses on a source.
    usual, centre, spread : the latent score of the sources' mean label; the opinion's mean and spread on the target.
    expected : the opinion's mean answer on the target.
    moved : how far the target lies from the sources, in standard deviations of their opinion.
    blocks, swaps : the correction's features; and whether the opinion's own scores are among them.
    known, residuals, extent : for numbers, quantiles of the sources' labels, their errors, and the columns' ranges.
    """

    def __init__(self, training: Training, incumbent: Incumbent | None, settings: dict[str, Any], outputs: int) -> None:
        self.classes, self.kinds, self.design, self.settings = (
            training.classes,
            training.kinds,
            training.design,
            settings,
        )
        self.experts, self.shift = fit_experts(training), Shift(training)
        self.unexplained = min([expert.unexplained for expert in self.experts.values()], default=UNKNOWN_NOISE)
        self.kernel_share = kernel_share(training, self.experts, self.shift)
        weights = prior_weights(training, self.experts, self.kernel_share, self.shift)
        if incumbent:
            weights = np.append(weights * (1 - incumbent.prior), incumbent.prior if self.experts else 1.0)
            self.experts[incumbent.name, ""] = incumbent
        self.active = [key for key, weight in zip(self.experts, weights, strict=True) if weight]
        self.weights, self.likeness = weights[weights > 0], None
        if (
            (moments := training.target.site_moments)
            and len(moments.columns)
            and training.sources
            and self.kernel_share
        ):
            self.likeness = SiteLikeness(stack([source.small.batch.X for source in training.sources]), moments)

        known = _like_the_labels(training, incumbent, outputs)
        self.likelihood = self._likelihood(known, bool(training.sources))
        told = sum(source.Y.sum(axis=0) for source in training.sources)
        self.taught = np.asarray(told >= TAUGHT_ROWS) if training.sources else known.sum(axis=0) > 0
        self.offsets = self._offsets(training.reference)
        mean = np.mean([source.mean for source in training.sources] or known, axis=0)
        self.usual = self.likelihood.latent(mean[None], True)[0]
        start = self.start(training.reference)
        self.centre, self.spread = start.mean(axis=0), float(np.sqrt(start.var(axis=0).sum()))
        self.expected = self.likelihood.answer(start, start).mean(axis=0)
        moves = [self._move(source) for source in training.sources if training.has_target]
        self.moved = min(float(np.mean(moves or [UNKNOWN_MOVE])), FARTHEST)

        self.blocks = self._blocks(training) if training.has_target else {}
        self.swaps = bool(self.active) and 1 < len(self.usual) <= MOST_OPINIONS
        few = self.classes is not None and len(self.classes) <= MOST_CLASSES
        self.minimax = MinimaxSpace(training) if few and training.has_target else None
        self.known: np.ndarray | None = None
        self.residuals: np.ndarray | None = None
        self.extent, self.site_spread = None if self.classes is not None else Extent(training), 0.0
        self._learn_from_errors(training, known)

    def _likelihood(self, known: np.ndarray, has_sources: bool) -> Likelihood:
        if self.classes is None:
            return Numbers.like(known, min(self.unexplained, 1.0) + LEAST_NOISE)
        if len(self.classes) == 2:
            return TwoClasses(float(known.mean(axis=0).min()))
        share, variance = self.kernel_share * has_sources, 1 - (known.mean(axis=0) ** 2).sum()
        noise = share * KERNEL_NOISE + (1 - share) * max(self.unexplained * variance, LEAST_NOISE / 2)
        return ManyClasses(len(self.classes), noise / len(self.classes), 1 + SHARPENING * (share if self.active else 1))

    def _offsets(self, rows: Batch) -> np.ndarray:
        """Bending least-squares scores into (0, 1) inflates a rare class. These log odds restore their mean."""
        offsets = np.zeros(len(self.active))
        for place, expert in enumerate(map(self.experts.__getitem__, self.active)):
            if isinstance(self.likelihood, TwoClasses) and not expert.exact:
                offsets[place] = self.likelihood.offset_for(expert.scores(rows))
        return offsets

    def _move(self, source: Source) -> float:
        """Experts that align the domains see no shift, so it is measured by one that takes rows as they are."""
        expert = self.experts.get(("trees", source.name)) or self.experts["source", source.name]
        theirs, ours = (
            self.likelihood.latent(expert.scores(rows), True) for rows in (source.training.target, source.small.batch)
        )
        ours = ours[source.fair]
        gap = np.linalg.norm(theirs.mean(axis=0) - ours.mean(axis=0)) / (np.sqrt(ours.var(axis=0).sum()) + 1e-9)
        return float(gap + UNMATCHED * source.report["mmd_after"] ** 2)

    def _blocks(self, training: Training) -> dict[str, Block]:
        """Those of each kind of expert with weight, and those that need no source."""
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

    def _learn_from_errors(self, training: Training, known: np.ndarray) -> None:
        likelihood, moments, errors = self.likelihood, training.target.site_moments, None
        for source in training.sources[:1]:
            if (self.classes is None or moments) and (trees := self.experts.get(("trees", source.name))):
                errors = SourceErrors.of(source, trees, likelihood)
        if isinstance(likelihood, Numbers) and self.active:
            self.known = np.quantile(known, np.linspace(0, 1, KNOWN_VALUES), axis=0, method="nearest")
            likelihood.expect_amounts(known)
            self.residuals = errors.standardised(likelihood) if errors else None
        if errors and moments:
            self.site_spread = errors.site_spread(likelihood, moments.codes(errors.batch.X))

    def __call__(self, batch: Batch) -> np.ndarray:
        latent = np.empty((len(batch), len(self.usual), len(self.active)))
        for place, expert in enumerate(map(self.experts.__getitem__, self.active)):
            latent[:, :, place] = self.likelihood.latent(expert.scores(batch), expert.exact)
        if self.active and self.active[-1][0] == Incumbent.name and (gaps := np.isnan(latent[:, :, -1])).any():
            others = self.weights[:-1]
            fallback = latent[:, :, :-1] @ (others / others.sum()) if len(others) else self.usual
            latent[:, :, -1] = np.where(gaps.any(axis=1, keepdims=True), fallback, latent[:, :, -1])
        latent += self.offsets
        if self.likeness and batch.site_moments:
            # At a site that lies far from the sources, the experts that align it speak for those that cannot.
            aligns = np.array(
                [self.experts[key].aligns and self.experts[key].family == "kernels" for key in self.active]
            )
            blind = [not self.experts[key].aligns for key in self.active]
            if aligns.any():
                aligned = latent[:, :, aligns] @ (self.weights[aligns] / self.weights[aligns].sum())
                unlike = self.kernel_share * (1 - batch[self.likeness])[:, None, None]
                latent[:, :, blind] += unlike * (aligned[:, :, None] - latent[:, :, blind])
        return latent

    def start(self, batch: Batch) -> np.ndarray:
        """The opinion: the latent scores before any label."""
        return batch[self._start]

    def _start(self, batch: Batch) -> np.ndarray:
        return batch[self] @ self.weights if self.active else np.tile(self.usual, (len(batch), 1))

    def answer(self, batch: Batch) -> np.ndarray:
        start = self.start(batch)
        return self.likelihood.answer(start, start)

    @property
    def has_sources(self) -> bool:
        return any(source for _, source in self.experts)

    @property
    def widths(self) -> dict[str, int]:
        """Of the correction's blocks, in order. "opinions" is the opinion's own scores, so labels can swap classes."""
        own = {"level": 1} | ({"opinions": len(self.usual)} if self.swaps else {})
        return own | {name: block.matrix.shape[1] for name, block in self.blocks.items()}


def _like_the_labels(training: Training, incumbent: Incumbent | None, outputs: int) -> np.ndarray:
    """The sources' labels, or else the incumbent's answers, or else one neutral row."""
    if training.sources:
        return np.vstack([source.Y[source.fair] for source in training.sources])
    if incumbent and (given := np.isfinite(said := incumbent.scores(training.target)).all(axis=1)).any():
        return said[given]
    classes = training.classes
    return np.zeros((1, outputs)) if classes is None else np.full((1, len(classes)), 1 / len(classes))
