"""Fit every site's correction beside the shared one, so that no site's wrong labels or flood of rows harms another."""

import numpy as np

from tlstream.transfer.correction.posterior import Described, Labelled, Posterior
from tlstream.transfer.features.batch import CHUNK, Batch
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.model import Model, Tested
from tlstream.transfer.sites.effects import SiteEffects, latest_of_each
from tlstream.transfer.training import coded

SUSPECT, SUSPECT_ROWS = 2.0, 8.0  # times the typical site's loss; and how many rows of that a site's own starts from
STEEPNESS = 4  # beyond that, a site's weight falls with this power of its loss
FLOOD, FEWEST_LABELS = 4.0, 20  # a site counts for at most this many times the typical site's labels, or these
PASSES = 2  # between the shared correction and the sites; numbers take one more


def reliability(which: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """For each site, how far its labels count for the others: less if they disagree far more than is usual.

    >>> reliability(np.repeat([0, 1, 2], 50), np.repeat([0.1, 0.12, 0.8], 50)).round(1).tolist()
    [1.0, 1.0, 0.0]
    """
    counts, totals = np.bincount(which), np.bincount(which, losses)
    if len(counts) < 3:
        return np.ones(len(counts))
    means = totals / counts
    # With few labels at each site, the median of their losses lies below the usual one.
    typical = (
        max(np.median(means), np.minimum(means, losses.mean()).mean() * (np.median(counts) < FEWEST_LABELS)) + 1e-12
    )
    return np.minimum(SUSPECT * typical * (counts + SUSPECT_ROWS) / (totals + SUSPECT_ROWS * typical), 1.0) ** STEEPNESS


class SiteFitting:
    """For all held `rows`, whose sites are `codes`. `influence` is each one's factor in whatever the sites share."""

    def __init__(self, model: Model, rows: LabelBatch, batch: Batch, codes: np.ndarray, weights: np.ndarray) -> None:
        self.model, self.rows, self.batch, self.codes, self.weights = model, rows, batch, codes, weights
        _, which, counts = np.unique(codes, return_inverse=True, return_counts=True)
        self.reliability = (
            reliability(which, self._losses(which, counts))[which] if model.panel.active else np.ones(len(rows))
        )
        self.influence = (
            self.reliability * np.minimum(FLOOD * max(np.median(counts), FEWEST_LABELS) / counts, 1.0)[which]
        )

    def _losses(self, which: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Of the opinion without labels. For numbers, a site's plain offset is no disagreement."""
        panel, likelihood = self.model.panel, self.model.likelihood
        start = self.batch.in_chunks(panel.start)
        errors = (coded(self.rows.y, panel.classes) - likelihood.answer(start, start)) / likelihood.scale(start)[
            :, None
        ]
        if panel.classes is None:
            errors -= np.column_stack([np.bincount(which, column) / counts for column in errors.T])[which]
        return (errors**2).sum(axis=1)

    def fit(
        self, window: np.ndarray, described: Described, labels: Labelled, F: np.ndarray, variance: np.ndarray
    ) -> tuple[Labelled, np.ndarray, np.ndarray]:
        """Fit the sites to what the shared correction leaves, and that again to what the sites leave.

        The arguments are for the `window`'s rows, with the shared correction's held-out scores and their variance.
        They are returned with the sites' effects added.
        """
        model, own = self.model, latest_of_each(self.codes)
        assert model.posterior
        model.effects = effects = SiteEffects(model.panel, model.likelihood.noise or 1.0)
        if not len(own):
            return labels, F, variance
        rows, codes, theirs = self.rows[own], self.codes[own], self._described(own)
        given, Z = model.labelled(rows, theirs.start, self.weights[own]), effects.features(theirs)
        _, in_window, in_own = np.intersect1d(window, own, return_indices=True)
        added, unsure = np.zeros_like(F), np.zeros(len(F))
        shared = model.posterior.latent(theirs) + given.offset
        shared[in_own] = F[in_window]
        if model.panel.classes is None:
            # A shared fit that knew nothing of the sites may have bent far to reach their levels.
            left = model.likelihood.step(theirs.start, given.Y)[0] / theirs.scale[:, None]
            shared = theirs.start + theirs.scale[:, None] * np.average(left, axis=0, weights=self.influence[own])
        for turn in range(PASSES + (model.panel.classes is None)):
            if turn:
                clear = effects.clarity(model.likelihood, F + added, labels.Y, described.scale, unsure)
                moved = labels._replace(offset=labels.offset + added, weights=labels.weights * clear)
                model.posterior, F, variance = Posterior.fit(
                    model.panel, model.likelihood, model.weighted, described, moved
                )
                F, shared = F - added, model.posterior.latent(theirs) + given.offset
                shared[in_own] = F[in_window]
            given_sites = Z, theirs.scale, shared, given, codes, self.reliability[own]
            effects, held_out, site_variance = effects.fitted(model.likelihood, *given_sites)
            added[in_window], unsure[in_window] = held_out[in_own], site_variance[in_own]
        variance = variance + unsure
        losses = np.full(len(self.rows), np.nan)
        losses[own] = model.losses(Tested(rows, self.batch, theirs, shared + held_out - given.offset, site_variance))
        model.effects = effects.noted(self.codes, losses, self.reliability)
        return labels._replace(offset=labels.offset + added), F + added, variance

    def _described(self, own: np.ndarray) -> Described:
        parts = []
        for at in np.array_split(own, -(-len(own) // CHUNK)):
            part = self.model.describe(self.batch.take(at), self.rows.serial[at])
            parts.append(part._replace(features=part.features.astype(np.float32)))
        return Described(*map(np.concatenate, zip(*parts, strict=True)))
