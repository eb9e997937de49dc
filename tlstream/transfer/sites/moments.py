"""Each site's own offset and scale, which its unlabelled rows show."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from tlstream.kernels.nystroem import dense
from tlstream.kernels.scaling import indicators, moments, units
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.design import Design
from tlstream.transfer.sites.table import SiteTable

MOST_COLUMNS = 512  # a site's moments then take 12 KB
TRUSTED_ROWS = 20.0  # the weight of all sites' moments in those of each
MEMORY = 2048  # rows of a site; older ones fade, so that its moments follow it
UNLIKE = 4.0  # times a site's distance in standard deviations, to the fourth, is minus the log of its likeness
WILDEST = 10.0  # standard deviations


class SiteMoments:
    """Immutable. For each site: its rows so far and, for each of `columns`, the fading count, sum and sum of squares
    of its values, which are measured from `centre` in `unit`s."""

    def __init__(self, X: Any, site_column: int, numbers: np.ndarray) -> None:
        self.site_column = site_column
        numbers = numbers[: 0 if sparse.issparse(X) else MOST_COLUMNS]
        sample = Design.fit([X[:, numbers]], None).transform(X[:, numbers])[:, : len(numbers)] if len(numbers) else None
        centre, variance = (np.empty(0), np.empty(0)) if sample is None else moments(sample)
        scaled = ~indicators(centre, variance, None)
        self.columns, self.centre = numbers[scaled], centre[scaled]
        self.unit = np.where(variance > 0, units(variance), np.abs(centre) + 1)[scaled]
        self.table, self.trusted_rows = SiteTable(1 + 3 * len(self.columns)), TRUSTED_ROWS

    def codes(self, X: Any) -> np.ndarray:
        return dense(X[:, [self.site_column]])[:, 0]

    def updated(self, X: Any, stands_for: float) -> "SiteMoments":
        codes = self.codes(X)
        rows = np.flatnonzero(~np.isnan(codes))
        sites, which = np.unique(codes[rows], return_inverse=True)
        Z = np.clip((dense(X[rows][:, self.columns]) - self.centre) / self.unit, -WILDEST, WILDEST)
        there, Z = ~np.isnan(Z), np.nan_to_num(Z)
        members = sparse.csr_array((np.ones(len(rows)), (which, np.arange(len(rows)))), (len(sites), len(rows)))
        new, old = members @ np.column_stack([np.full(len(rows), stands_for), there, Z, Z * Z]), self.table.get(sites)
        old[:, 1:] *= np.exp(-new[:, :1] / stands_for / MEMORY)
        moved = copy.copy(self)
        moved.table = self.table.updated(sites, old + new)
        return moved

    def rows(self, codes: np.ndarray) -> np.ndarray:
        return self.table.get(codes)[:, 0]

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the sites' means and of their variances. No site counts for much more than another."""
        count, total, squares = np.split(self.table.get(self.table.codes)[:, 1:], 3, axis=1)
        weights, count = count / (count + self.trusted_rows) + 1e-12, np.maximum(count, 1e-12)
        means, mass = total / count, weights.sum(axis=0) + 1e-12
        variances = np.where(count >= 2, (squares - total * means) / np.maximum(count - 1, 1), 1.0)
        return (weights * means).sum(axis=0) / mass, np.maximum((weights * variances).sum(axis=0) / mass, 1e-6)

    def of(self, codes: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These sites' means and variances, shrunk towards the given ones."""
        count, total, squares = np.split(self.table.get(codes)[:, 1:], 3, axis=1)
        own = squares - total * total / np.maximum(count, 1e-12)
        spread = (own + self.trusted_rows * variance) / (np.maximum(count - 1, 0) + self.trusted_rows)
        return (total + self.trusted_rows * mean) / (count + self.trusted_rows), spread


class SiteScale:
    """The basis `design`, with each site's numbers moved to the mean and variance of a typical site."""

    def __init__(self, design: Design, moments: SiteMoments) -> None:
        self.design, (self.mean, self.variance) = design, moments.pooled()
        numbers = np.flatnonzero(~design.indicator)
        _, places, self.known = np.intersect1d(design.columns[numbers], moments.columns, return_indices=True)
        self.outputs = numbers[places]

    def __call__(self, batch: Batch) -> Any:
        X, moments, known = batch[self.design], batch.site_moments, self.known
        if moments is None or not len(known) or sparse.issparse(X):
            return X
        sites, which = np.unique(moments.codes(batch.X), return_inverse=True)
        mean, variance = moments.of(sites, self.mean, self.variance)
        gain = np.sqrt(self.variance / variance)[:, known]
        offset = (moments.centre + moments.unit * mean)[:, known]
        X = X.copy()
        X[:, self.outputs] = (X[:, self.outputs] - offset[which]) * gain[which]
        X[:, self.outputs] += (moments.centre + moments.unit * self.mean)[known]
        return X


class SiteLikeness:
    """As a basis, how near each row's site lies to the `source` rows: from 1, where its means are theirs, to 0."""

    def __init__(self, source: Any, site_moments: SiteMoments) -> None:
        Z = np.nan_to_num((dense(source[:, site_moments.columns]) - site_moments.centre) / site_moments.unit)
        self.mean, self.variance = moments(np.clip(Z, -WILDEST, WILDEST))
        self.variance, self.steepness = self.variance + 1e-2, UNLIKE

    def __call__(self, batch: Batch) -> np.ndarray:
        sites, which = np.unique(batch.site_moments.codes(batch.X), return_inverse=True)
        mean, variance = batch.site_moments.of(sites, self.mean, self.variance)
        gaps = ((mean - self.mean) ** 2 / ((variance + self.variance) / 2)).mean(axis=1)
        return np.exp(-self.steepness * gaps**2)[which]
