"""What the errors on a source's held-out rows say before any target label: their spread, and how its sites differ."""

from typing import NamedTuple

import numpy as np

from tlstream.transfer.correction.likelihoods import Likelihood, Numbers
from tlstream.transfer.experts.expert import Expert
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.training import Source, coded

FEWEST_SITES = 3  # to tell how much sites differ


class SourceErrors(NamedTuple):
    """Held-out rows, their labels, and an expert's latent scores for them."""

    batch: Batch
    Y: np.ndarray
    F: np.ndarray

    @classmethod
    def of(cls, source: Source, expert: Expert, likelihood: Likelihood) -> "SourceErrors":
        batch = source.large.batch.take(np.flatnonzero(source.held_out))
        Y = coded(source.large.y[source.held_out], source.training.classes)
        return cls(batch, Y, likelihood.latent(expert.scores(batch), expert.exact))

    def standardised(self, likelihood: Numbers) -> np.ndarray:
        """Let `likelihood` learn how the noise grows with the amount. Return the errors at a mean square of 1."""
        likelihood.learn_power(self.F, errors := likelihood.latent(self.Y, True) - self.F)
        errors = errors / likelihood.scale(self.F)[:, None]
        return errors / (np.sqrt((errors**2).mean()) or 1.0)

    def site_spread(self, likelihood: Likelihood, codes: np.ndarray) -> float:
        """The standard deviation of the sites' mean errors beyond chance, in units of the noise."""
        there = ~np.isnan(codes)
        errors = ((self.Y - likelihood.answer(self.F, self.F)) / likelihood.scale(self.F)[:, None])[there]
        _, which, counts = np.unique(codes[there], return_inverse=True, return_counts=True)
        if len(counts) < FEWEST_SITES or not (variance := errors.var(axis=0).sum()):
            return 0.0
        sums = np.array([np.bincount(which, column - column.mean()) for column in errors.T])
        return float(np.sqrt(max((sums**2 / counts).sum() / variance - (len(counts) - 1), 0.0) / len(errors)))
