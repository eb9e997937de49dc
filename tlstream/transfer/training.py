"""All that experts may learn from before any target label: the sources' pools and a sample of the target's rows.

Whatever several experts need is computed here, once, and only if one of them asks for it.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from tlstream.kernels.nystroem import draw, stack
from tlstream.methods.copies import originals
from tlstream.methods.kmm import KMM
from tlstream.transfer.features.batch import Basis, Batch
from tlstream.transfer.features.bins import MOST_COLUMNS, Bins, OneHot
from tlstream.transfer.features.design import Design
from tlstream.transfer.features.ridge import Expansion, KernelFeatures, Ridge
from tlstream.transfer.features.selftraining import SelfTrainer
from tlstream.transfer.features.views import VIEWS, View
from tlstream.transfer.labels.outliers import implausible
from tlstream.transfer.sites.moments import SiteMoments, SiteScale
from tlstream.transfer.sources.summary import SourceSummary

KERNEL_ROWS, LEAST_ROWS = 2048, 256  # that kernels see: of all sources together, and of each
TREE_ROWS = 131_072  # of all sources together
VIEWED_COLUMNS = 4096  # a view keeps a dense matrix with a row for each
LANDMARKS = 256  # of each kernel; every prediction measures its distance to all of them
FEWEST_UNLABELLED = 50  # target rows; fewer have no structure to learn from
HELD_OUT_SHARE, MOST_HELD_OUT = 1 / 8, 4096  # of a pool, to judge experts and stop boosting
KMM_SHARE = 0.7  # of a row's weight; the rest is even, since the density ratio is an estimate
ALIGNING = ("own", "root")
ALIGNED_GAP = 0.05  # the squared MMD at which a view is trusted 1/e as much


def coded(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Labels as experts learn them: a column for each output, or a 0/1 column for each class."""
    return y if classes is None else (np.searchsorted(classes, y)[:, None] == np.arange(len(classes))).astype(float)


class Sample(NamedTuple):
    """Labelled rows, with `weights` that give the classes their true shares."""

    batch: Batch
    y: np.ndarray
    weights: np.ndarray


class Training:
    """`target` is the sample's rows, or None while there is only a source. `kept` are slow experts that may stay as
    they are, by name and source. A value for each domain is a list in which the target comes last."""

    def __init__(
        self,
        summaries: dict[str, SourceSummary],
        target: Any,
        classes: np.ndarray | None,
        kinds: np.ndarray | None,
        site_moments: SiteMoments | None,
        seed: int,
        kept: dict[tuple[str, str], Any],
    ) -> None:
        self.kept, self.has_target = kept, target is not None
        if target is None:
            target = stack([summary.sample.smaller(LEAST_ROWS).X for summary in summaries.values()])
        self.classes, self.kinds, self.seed, self.rng = classes, kinds, seed, np.random.default_rng(seed)
        self.target, self.enough_unlabelled = Batch(target, site_moments), target.shape[0] >= FEWEST_UNLABELLED
        self.sources = [Source(self, place, len(summaries), *item) for place, item in enumerate(summaries.items())]
        self.batches = [source.small.batch for source in self.sources] + [self.target]
        self.design = Design.fit([batch.X for batch in self.batches], kinds, VIEWED_COLUMNS)
        self._kernels: dict[str, KernelFeatures] = {}
        self._self_trainers: dict[str, SelfTrainer] = {}
        self.shared: dict[str, Any] = {}
        """What the experts of one kind share between sources."""

    @cached_property
    def reference(self) -> Batch:
        """Rows like the target's, on which features are centred: its own, filled up from the sources if too few."""
        if len(self.target) >= LEAST_ROWS:
            return self.target
        rows = [batch.X[draw(len(batch), LEAST_ROWS - len(self.target), self.rng)] for batch in self.batches[:-1]]
        return Batch(stack([self.target.X, *rows]), self.target.site_moments)

    @cached_property
    def site_scale(self) -> Basis:
        moments = self.target.site_moments
        return self.design if moments is None else SiteScale(self.design, moments)

    def kernel(self, view: str) -> KernelFeatures:
        """Every domain's rows and kernel features in one of `VIEWS`."""
        if view not in self._kernels:
            basis = self.site_scale if VIEWS[view][1] else self.design
            domains = [batch[basis] for batch in self.batches]
            if any(map(sparse.issparse, domains)):
                domains = [sparse.csr_matrix(X) for X in domains]
            rng, labels = np.random.default_rng(self.seed), [source.Y for source in self.sources]
            fitted, rows = View.fit(view, basis, domains, labels, self.design.indicator, rng)
            everyone = np.vstack(rows)
            self._kernels[view] = KernelFeatures(Expansion(fitted, everyone[draw(len(everyone), LANDMARKS, rng)]), rows)
        return self._kernels[view]

    def self_trainer(self, view: str) -> SelfTrainer:
        if view not in self._self_trainers:
            self._self_trainers[view] = SelfTrainer(self.kernel(view))
        return self._self_trainers[view]

    @cached_property
    def one_hot(self) -> OneHot | None:
        """None for rows too wide to treat column by column."""
        if not 0 < len(np.unique(self.design.columns)) <= MOST_COLUMNS:
            return None
        pools = [stack([source.large.batch.X for source in self.sources])] if self.sources else []
        bins = Bins.fit([*pools, self.target.X], self.kinds)
        return OneHot(bins) if len(bins.columns) else None


class Source:
    """One source's part in `training`: a `small` sample for kernels, whose labels are `Y`, and a `large` one."""

    def __init__(self, training: Training, place: int, count: int, name: str, summary: SourceSummary) -> None:
        self.training, self.place, self.count, self.name, self.summary = training, place, count, name, summary
        self.small = self._sample(max(KERNEL_ROWS // count, LEAST_ROWS))
        self.Y = coded(self.small.y, training.classes)
        self.mean = self.small.weights @ self.Y / len(self.Y)
        self._ridges: dict[str, Ridge] = {}

    def _sample(self, size: int) -> Sample:
        pool = self.summary.sample.smaller(size)
        rows = slice(None) if pool.by_class else ~implausible(pool.y)
        return Sample(Batch(pool.X[rows]), pool.y[rows], pool.weights[rows] / pool.weights[rows].mean())

    @cached_property
    def large(self) -> Sample:
        return self._sample(TREE_ROWS // self.count)

    @cached_property
    def held_out(self) -> np.ndarray:
        """A mask of `large`'s rows that judge the experts that learn from it. Equal rows stay together."""
        rows = len(self.large.y)
        first = originals(
            self.training.design.transform(self.large.batch.X[: 8 * MOST_HELD_OUT]), self.large.y[: 8 * MOST_HELD_OUT]
        )
        first = np.r_[first, np.arange(len(first), rows)]
        chance = np.random.default_rng(self.training.seed).random(rows)
        return chance[first] < min(HELD_OUT_SHARE, MOST_HELD_OUT / rows)

    @cached_property
    def _originals(self) -> np.ndarray:
        return originals(self.small.batch[self.training.design], self.small.y)

    @cached_property
    def copies(self) -> np.ndarray:
        """For each row of `small`, how many equal it."""
        return np.bincount(self._originals)[self._originals]

    @cached_property
    def fair(self) -> np.ndarray:
        """Rows of `small`, drawn so that the classes have their true shares."""
        weights = self.small.weights
        return np.flatnonzero(np.random.default_rng(self.training.seed).random(len(weights)) * weights.max() <= weights)

    @cached_property
    def distinct(self) -> np.ndarray:
        """`fair`, without copies."""
        return np.unique(self._originals[self.fair])

    def _match(self, rows: np.ndarray) -> KMM:
        return KMM(bound=10.0, ridge=1.0, n_components=96).match(rows, self.training.kernel("joint").rows[-1])

    @cached_property
    def kmm(self) -> KMM:
        return self._match(self.training.kernel("joint").rows[self.place])

    @cached_property
    def report(self) -> dict[str, Any]:
        """How far the source lies from the target. The pool overstates rare classes, so this rests on `fair`."""
        rows = self.training.kernel("joint").rows[self.place]
        kmm = self.kmm if len(self.fair) == len(rows) else self._match(rows[self.fair])
        figures = {"mmd_before": kmm.mmd_before_, "mmd_after": kmm.mmd_after_, "overlap": kmm.overlap_}
        return {"effective_rows": self.kmm.effective_size_} | figures

    @cached_property
    def small_weights(self) -> np.ndarray:
        """The weights of `small`, times how much each row resembles the target."""
        return self._matched(self.small, self.kmm.weights_)

    @cached_property
    def large_weights(self) -> np.ndarray:
        """The same for `large`: KMM's weights, carried over from `small` by kernel regression."""
        if not self.training.has_target:
            return self.large.weights
        if len(self.large.y) == len(self.small.y):
            return self.small_weights
        joint = self.training.kernel("joint")
        ridge = Ridge(joint.features[self.place], self.kmm.weights_[:, None], np.ones(len(self.Y)))
        coef = joint.lift(ridge.coef, ridge.constant)
        ratios = self.large.batch.in_chunks(lambda part: part[joint.expansion] @ coef)[:, 0]
        # The log keeps a few rows from ruling the trees, which need many.
        return self._matched(self.large, np.log1p(np.maximum(ratios, 0.0)) + 0.3)

    def _matched(self, sample: Sample, ratios: np.ndarray) -> np.ndarray:
        weights = sample.weights * (1 - KMM_SHARE + KMM_SHARE * ratios)
        if self.training.classes is not None and len(self.fair) < len(self.Y):
            # KMM saw a pool with too many rare rows, and must not undo the true shares.
            codes = np.unique(sample.y, return_inverse=True)[1]
            weights *= (np.bincount(codes, sample.weights) / np.bincount(codes, weights))[codes]
        return weights / weights.mean()

    def ridge(self, view: str) -> Ridge:
        """Kernel ridge regression on `small`. In the joint view, its rows have KMM's weights."""
        if view not in self._ridges:
            weights = self.small_weights if view == "joint" else self.small.weights
            self._ridges[view] = Ridge(self.training.kernel(view).features[self.place], self.Y, weights, self.copies)
        return self._ridges[view]

    @cached_property
    def aligning(self) -> dict[str, float]:
        """How far to trust each of the views that align the domains: less where they still lie apart."""
        trust = []
        for view in ALIGNING:
            kernel = self.training.kernel(view)
            gap = self.small.weights @ kernel.features[self.place] / len(self.Y) - kernel.target.mean(axis=0)
            trust.append(-(gap @ gap) / ALIGNED_GAP - np.log(self.ridge(view).unexplained + 0.1))
        return dict(zip(ALIGNING, softmax(trust).tolist(), strict=True))

    @cached_property
    def first_guess(self) -> np.ndarray:
        """What the source says of the target's rows, once each domain is centred by itself."""
        said = [self.ridge(view).predict(self.training.kernel(view).target) for view in ALIGNING]
        return np.average(said, axis=0, weights=list(self.aligning.values()))
