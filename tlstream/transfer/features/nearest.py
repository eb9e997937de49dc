"""Distances in a view, nearest neighbours, and the graph that they form over the target's rows."""

import numpy as np
from numba import types
from scipy import sparse
from scipy.linalg import eigh, qr

from tlstream.kernels.compiled import compiled, reads
from tlstream.transfer.features.batch import Basis, Batch, Gather

GRAPH_RANK = 64  # the smoothest directions of the graph that are kept
TILE = 64  # rows whose products with the anchors stay in the CPU's cache
LANES = 64  # running minima; eight AVX-512 registers
SAME = 1e-10  # squared distances that differ by less are rounding apart


def squared_distances(A: np.ndarray, B: np.ndarray, factor: float = 1.0) -> np.ndarray:
    """Times `factor`. In float64, so that a row's answer does not depend on the rows that it was sent with."""
    A, B = np.asarray(A, float), np.asarray(B, float)
    D = A @ B.T
    _complete(D, np.vecdot(A, A), np.vecdot(B, B), factor)
    return D


@compiled(types.float64[:, ::1], reads(types.float64), reads(types.float64), types.float64)
def _complete(products: np.ndarray, left: np.ndarray, right: np.ndarray, factor: float) -> None:
    for row in range(len(left)):
        line, own = products[row], left[row]
        for column in range(len(right)):
            line[column] = factor * max(own + right[column] - 2 * line[column], 0.0)


@compiled(reads(types.float64, 2), reads(types.float64), types.int64[:, ::1], types.float64[:, ::1])
def _least(products: np.ndarray, norms: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """Keep, in order, each row's least values of norms - 2·products. Of equal ones, the first wins."""
    last, lows, lanes = values.shape[1] - 1, np.empty(LANES), np.empty(LANES, np.int64)
    for row in range(len(products)):
        # The least value of every `LANES`th column comes at vector speed, and rules out most lanes.
        line, lows[:] = products[row], np.inf
        for start in range(0, len(norms), LANES):
            given, taken = norms[start : start + LANES], line[start : start + LANES]
            for lane in range(len(given)):
                value = given[lane] - 2 * taken[lane]
                lows[lane] = value if value < lows[lane] else lows[lane]
        bar, count = -np.inf, 0
        for group in range(last + 1):
            least = np.inf
            for lane in range(group, LANES, last + 1):
                least = min(least, lows[lane])
            bar = max(bar, least + 3 * SAME)
        for lane in range(LANES):
            lanes[count], count = lane, count + (lows[lane] < bar)
        for start in range(0, len(norms), LANES):
            for turn in range(count):
                column = start + lanes[turn]
                value = norms[column] - 2 * line[column] + SAME if column < len(norms) else np.inf
                if value < bar:
                    at = last
                    while at > 0 and values[row, at - 1] > value:
                        values[row, at], places[row, at] = values[row, at - 1], places[row, at - 1]
                        at -= 1
                    values[row, at], places[row, at] = value - SAME, column
                    bar = min(bar, values[row, last])


class Neighbours:
    """Spreads each row over its `count` nearest anchors, with weights that sum to 1."""

    def __init__(self, view: Basis, anchors: np.ndarray, count: int, sharpness: float, skip_self: bool) -> None:
        self.view, self.skip_self, self.same = view, skip_self, SAME
        self.anchors, self.norms = anchors, np.einsum("ij,ij->i", anchors, anchors)
        self.count, self.sharpness = min(count + 1, len(anchors)), sharpness

    def __call__(self, batch: Batch) -> Gather:
        return self.weights(batch[self.view], self.skip_self)

    def weights(self, Z: np.ndarray, skip_self: bool) -> Gather:
        """With `skip_self`, a row that is itself an anchor is described by the others, as a new row would be."""
        places, D = np.zeros((len(Z), self.count), np.int64), np.full((len(Z), self.count), np.inf)
        for start in range(0, len(Z), TILE):
            rows = slice(start, start + TILE)
            _least(Z[rows] @ self.anchors.T, self.norms, places[rows], D[rows])
        D += np.einsum("ij,ij->i", Z, Z)[:, None]
        if self.count > 1:
            first = ((D[:, :1] < 10 * self.same) & skip_self).astype(bool)
            places, D = np.where(first, places[:, 1:], places[:, :-1]), np.where(first, D[:, 1:], D[:, :-1])
        W = np.exp(-self.sharpness * (D - D[:, :1]) / (D.mean(axis=1, keepdims=True) + 1e-6))
        W /= W.sum(axis=1, keepdims=True)
        return Gather(places, len(self.norms), W)


class Graph:
    """The symmetric neighbour graph of the anchors, from their own `Neighbours.weights`."""

    def __init__(self, near: sparse.csr_array) -> None:
        self.near, self.links = near, (near + near.T).tocsr()
        self.degree = self.links.sum(axis=1)[:, None]

    def smooth(self, F: np.ndarray) -> np.ndarray:
        smoothed = F
        for _ in range(6):
            smoothed = 0.15 * F + 0.85 * (self.links @ smoothed) / self.degree
        return smoothed

    def embedding(self, rng: np.random.Generator) -> np.ndarray:
        """Features whose products approximate the inverse of the graph's Laplacian, with a mean square of 1."""
        root = np.sqrt(self.degree)
        walk = self.links.multiply(1 / root).multiply(1 / root.T).tocsr().astype(np.float32)
        E = rng.standard_normal((len(root), min(GRAPH_RANK, len(root))), np.float32)
        for _ in range(3):
            for _ in range(8):
                E = walk @ E + 0.5 * E
            E = qr(E, mode="economic", check_finite=False)[0]
        values, vectors = eigh(E.T @ (walk @ E))
        E = E @ vectors / root / np.sqrt(1.02 - values)
        E -= E.mean(axis=0)
        return E / (np.sqrt(((self.near @ E) ** 2).sum(axis=1).mean()) + 1e-12)
