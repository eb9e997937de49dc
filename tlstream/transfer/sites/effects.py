"""Each site's own small correction: a random effect on what the shared one leaves.

A site's features are the leading few of each block. Their prior variances are the same for all sites, and are
re-estimated from all, so the sites learn from one another how much sites differ.
"""

import copy
from collections.abc import Iterator

import numpy as np

from tlstream.kernels.pool import ranks
from tlstream.transfer.correction.likelihoods import Likelihood
from tlstream.transfer.correction.posterior import Described, Labelled
from tlstream.transfer.correction.priors import site_prior
from tlstream.transfer.correction.solver import LONGEST_STEP, NOISE_FIRMNESS, Prior, Whitened
from tlstream.transfer.panel import Panel
from tlstream.transfer.sites.table import SiteTable

SITE_LABELS = 256  # the latest of each site
MOST_FEATURES, MOST_WEIGHTS = 150, 900  # of a site; its weights then take 7 KB
BLOCK_RANK = 32  # a site's few labels could not settle more features of one block
ROUNDS = 5  # as for the shared correction
LABELS, SCORED, LOSS, RELIABILITY, WEIGHTS = range(5)


def latest_of_each(codes: np.ndarray) -> np.ndarray:
    """The positions of each site's latest labels."""
    age = np.arange(len(codes))[::-1]
    return np.flatnonzero(~np.isnan(codes) & (ranks(np.unique(codes, return_inverse=True)[1], age) < SITE_LABELS))


def _stacks(which: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sites of about one size, and their rows' positions, padded with -1."""
    order, counts = np.argsort(which, kind="stable"), np.bincount(which)
    starts, sizes = np.cumsum(counts) - counts, np.ceil(2 * np.log2(counts))
    for size in np.unique(sizes):
        sites = np.flatnonzero(sizes == size)
        places = np.arange(counts[sites].max())
        rows = order[np.minimum(starts[sites, None] + places, len(order) - 1)]
        yield sites, np.where(places < counts[sites, None], rows, -1)


class SiteEffects:
    """`table` has for each site its labels, how many were scored, their loss, its reliability, and its weights."""

    def __init__(self, panel: Panel, noise: float) -> None:
        sizes, outputs = panel.widths, len(panel.usual)
        most = max(min(MOST_WEIGHTS // outputs, MOST_FEATURES) - 1, 0) // max(len(sizes) - 1, 1)
        kept = {name: min(size, most, BLOCK_RANK) for name, size in sizes.items()}
        kept["level"], starts = 1, np.cumsum([0, *sizes.values()])
        self.columns = np.concatenate(
            [start + np.arange(size) for start, size in zip(starts, kept.values(), strict=False)]
        )
        self.blocks, self.usual, self.firmness, _ = site_prior(panel, kept, noise)
        self.variances, self.noise, self.most_labels = self.usual, noise, SITE_LABELS
        self.information = np.zeros(len(self.columns) + 1)
        """The precision that one label adds to each weight; the last is the slope on the sources' opinion."""
        self.centre, self.spread = panel.centre, panel.spread or 1.0
        self.table = SiteTable(WEIGHTS + len(self.information) * outputs)

    def features(self, rows: Described) -> np.ndarray:
        slope = (rows.start[:, :1] - self.centre[0]) / self.spread * (len(self.centre) == 1)
        return np.hstack([rows.features[:, self.columns], slope])

    def latent(self, rows: Described, codes: np.ndarray) -> np.ndarray:
        """What each row's site adds to its latent scores."""
        weights = self.table.get(codes)[:, WEIGHTS:].reshape(len(codes), len(self.information), -1)
        return (self.features(rows)[:, None, :] @ weights)[:, 0]

    def covariance_root(self, rows: Described, codes: np.ndarray) -> np.ndarray:
        """Rows whose products are about the covariance of `latent` within a site. A row without a site is as unsure."""
        labels = np.minimum(self.table.get(codes)[:, LABELS : LABELS + 1], self.most_labels)
        return self.features(rows) / np.sqrt(1 / self.variances[self.blocks] + labels * self.information)

    def clarity(
        self, likelihood: Likelihood, F: np.ndarray, Y: np.ndarray, scale: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        """How much a label says about what the sites share, given the `variance` of its own site's effect."""
        return 1 / (1 + variance * likelihood.step(F, Y)[1] / (self.noise * scale**2))

    def fitted(
        self,
        likelihood: Likelihood,
        Z: np.ndarray,
        scale: np.ndarray,
        shared: np.ndarray,
        labels: Labelled,
        codes: np.ndarray,
        trust: np.ndarray | None,
    ) -> tuple["SiteEffects", np.ndarray, np.ndarray]:
        """Refit the sites of these rows, whose `features` are `Z`, on top of the `shared` latent scores.

        With each row's `trust`, the variances are re-estimated too. Also return each row's effect with its own label
        left out, and the variance of that.
        """
        effects, (sites, which) = copy.copy(self), np.unique(codes, return_inverse=True)
        prior, stacks = Prior(self.blocks, self.usual, self.firmness), list(_stacks(which))
        F, weights = shared, np.zeros((len(sites), Z.shape[1], shared.shape[1]))
        counted = np.ones(len(sites)) if trust is None else np.bincount(which, trust) / np.bincount(which)
        if trust is not None and likelihood.noise is not None:
            # Sites' levels may lie any number of noises apart, and from a small variance the evidence cannot tell.
            left, counts = likelihood.step(F, labels.Y)[0] / scale[:, None], np.bincount(which)
            means = np.column_stack([np.bincount(which, column) / counts for column in left.T])
            within = (((left - means[which]) ** 2).mean(axis=1).sum() + self.noise) / (len(which) - len(sites) + 1)
            between = (means**2).mean() - (within / counts).mean()
            effects.variances = np.r_[max(between, self.variances[0]), self.variances[1:]]
        rounds = ROUNDS if trust is not None or likelihood.noise is None else 1
        for turn in range(rounds):
            step, curvature = likelihood.step(F, labels.Y)
            root = np.r_[np.sqrt(labels.weights * curvature / effects.noise) / scale, 0.0]
            wanted, deviations = F - shared + step, np.sqrt(effects.variances)[self.blocks]
            left, kept, determined = np.empty((len(root), F.shape[1])), np.empty(len(root)), np.zeros(Z.shape[1])
            for members, rows in stacks:
                system = Whitened(np.einsum("si,sij,j->sij", root[rows], Z[rows], deviations))
                left[rows] = residuals = system.residuals(root[rows, None] * wanted[rows])
                weights[members] = deviations[:, None] * (system.A.mT @ residuals)
                if turn == rounds - 1:
                    kept[rows] = system.diagonal()
                elif trust is not None:
                    determined += likelihood.outputs * counted[members] @ system.determined()
            left, root = left[:-1], root[:-1, None]
            if turn < rounds - 1:
                change = shared + wanted - left / root - F
                F = F + (np.clip(change, -2 * LONGEST_STEP, 2 * LONGEST_STEP) if likelihood.noise is None else change)
            if turn < rounds - 1 and trust is not None:
                effects.variances = prior.reestimated(counted @ (weights**2).sum(axis=2), determined)
                if likelihood.noise is not None:
                    free = max(trust.sum() * likelihood.outputs - determined.sum(), 0.0)
                    effects.noise = (effects.noise * trust @ (left**2).sum(axis=1) + NOISE_FIRMNESS * self.noise) / (
                        free + NOISE_FIRMNESS
                    )
        if trust is not None:
            effects.information = ((root * Z) ** 2).mean(axis=0)
        table = self.table.get(sites)
        table[:, WEIGHTS:] = weights.reshape(len(sites), -1)
        effects.table = self.table.updated(sites, table)
        return effects, wanted - left / kept[:-1, None] / root, (1 / kept[:-1] - 1) / root[:, 0] ** 2

    def noted(self, codes: np.ndarray, losses: np.ndarray, trust: np.ndarray) -> "SiteEffects":
        """With more labels counted for these rows' sites. A row whose loss is NaN was not scored."""
        there, effects = ~np.isnan(codes), copy.copy(self)
        sites, which, counts = np.unique(codes[there], return_inverse=True, return_counts=True)
        table = self.table.get(sites)
        table[:, LABELS] += counts
        table[:, SCORED] += np.bincount(which, ~np.isnan(losses[there]))
        table[:, LOSS] += np.bincount(which, np.nan_to_num(losses[there]))
        table[:, RELIABILITY] = np.bincount(which, trust[there]) / counts
        effects.table = self.table.updated(sites, table)
        return effects

    def trust(self, codes: np.ndarray) -> np.ndarray:
        table = self.table.get(codes)
        return np.where(table[:, LABELS] > 0, table[:, RELIABILITY], 1.0)
