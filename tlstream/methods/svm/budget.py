"""Shed support vectors while changing the decision function as little as possible.

A support vector hands its θ to its nearest neighbour. Two of one class become one, at their centre of mass; two of
different classes cancel. Either way each neighbourhood keeps the majority that it had. Dropping rows by their loss
does not ensure that, and under label noise it turns whole regions over.
"""

import numpy as np
from scipy import sparse

from tlstream.kernels.kernel import Kernel
from tlstream.kernels.lanes import LANES
from tlstream.kernels.rows import Rows
from tlstream.kernels.threads import in_parallel
from tlstream.methods.svm.examples import Examples
from tlstream.methods.svm.machines import Machines

# Of this many random support vectors, the cheapest one goes.
CANDIDATES = 2.5
# Only a row this far on the wrong side may cancel. Nearer the boundary, opposite neighbours are what draws it.
WRONG = -0.5
# A centre of sparse rows may have this many values, or as many as the row that it replaces.
SHORT_ROW = 256
# Nearest neighbours are sought in square tiles of this side, which take 4 MB.
TILE = 1024
# A weight that has shrunk to this share is rounding error.
ROUNDING = 1e-6


def shed(machines: Machines, count: int, rng: np.random.Generator, threads: int) -> Examples:
    """Remove about `count` support vectors, or fewer, and leave the pairs feasible. Returns the weight given up."""
    pool, before, masses = machines.pool, machines.pool.weights, machines.alpha.max(axis=0) / machines.C
    removed, neighbours, spared = _match(machines, count, rng, threads)
    alike = pool.labels[removed] == pool.labels[neighbours]

    cancelled = np.bincount(neighbours, machines.alpha[pool.labels[neighbours], removed] / machines.C, len(pool))
    cancelled[spared] = 0
    weights = np.where(cancelled < (1 - ROUNDING) * before, before - cancelled, 0)
    weights[removed] = 0
    lost = before - weights
    lost[removed[alike]] -= masses[removed[alike]]

    receivers, slots = np.unique(neighbours[alike], return_inverse=True)
    alpha = machines.alpha[:, receivers]
    np.add.at(alpha.T, slots, machines.alpha.T[removed[alike]])
    heavier = np.maximum(before[receivers], alpha.max(axis=0) / machines.C) - cancelled[receivers]
    centres = _centres(pool, receivers, removed[alike], slots, masses)
    centres = centres.scaled(np.maximum(heavier / before[receivers], ROUNDING))
    weights[receivers] = 0

    alpha = np.concatenate([machines.alpha, alpha], axis=1)
    factors = np.concatenate([weights / before, np.ones(len(receivers))])
    machines.extend(centres, machines.evaluate(centres, threads))
    machines.reweigh(factors, alpha, threads)
    machines.keep(np.flatnonzero(factors))
    gone = np.flatnonzero(lost > ROUNDING * before)
    return pool.take(gone).scaled(lost[gone] / before[gone])


def _match(machines: Machines, count: int, rng: np.random.Generator, threads: int) -> tuple[np.ndarray, ...]:
    """The pool rows that go, the neighbour of each, and one row of each class that must stay."""
    labels = machines.pool.labels
    support = rng.permutation(np.flatnonzero(machines.support))
    firsts = np.unique(labels[support], return_index=True)[1]
    candidates = np.delete(support, firsts)[: min(int(CANDIDATES * count), len(support) // 2)]
    others = np.setdiff1d(support, candidates)
    wrong = machines.margins(machines.sums, labels)[candidates] < WRONG
    groups = np.where(wrong, -1, labels[candidates])
    neighbours, nearness = np.empty(len(candidates), np.int64), np.empty(len(candidates))
    for group in np.unique(groups):
        ours, theirs = groups == group, others if group < 0 else others[labels[others] == group]
        neighbours[ours], nearness[ours] = _nearest(machines, candidates[ours], theirs, threads)
    costs = machines.alpha[:, candidates].max(axis=0) * (1 - nearness)
    cheapest = np.argsort(costs)[: min(count, int(len(candidates) / CANDIDATES) + 1)]
    return candidates[cheapest], neighbours[cheapest], support[firsts]


def _nearest(machines: Machines, rows: np.ndarray, others: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of the pool's `rows`, the nearest of `others`, and a nearness between 0 and 1."""
    kernel, pool = machines.kernel, machines.pool.rows
    if kernel.name in ("linear", "poly"):
        kernel = Kernel("rbf", len(pool) / max(np.square(pool.parts[2], dtype=np.float64).sum(), 1e-30))
    neighbours, nearness = np.empty(len(rows), np.int64), np.full(len(rows), -1.0)

    def work(first: int, last: int) -> None:
        for part in (slice(at, min(at + TILE, last)) for at in range(first, last, TILE)):
            for start in range(0, len(others), TILE):
                tile = others[start : start + TILE]
                values = kernel.values(pool, tile, pool, rows[part])[:, : len(tile)]
                best = values.argmax(axis=1)
                found = values[np.arange(len(best)), best]
                neighbours[part] = np.where(found > nearness[part], tile[best], neighbours[part])
                nearness[part] = np.maximum(found, nearness[part])

    in_parallel(work, len(rows), threads, LANES)
    return neighbours, nearness


def _centres(
    pool: Examples, receivers: np.ndarray, merged: np.ndarray, slots: np.ndarray, masses: np.ndarray
) -> Examples:
    """The receivers, each moved to its centre of mass with the `merged` rows whose slot names it."""
    members, slots = np.concatenate([receivers, merged]), np.concatenate([np.arange(len(receivers)), slots])
    shares = masses[members] / np.bincount(slots, masses[members])[slots]
    mixing = sparse.csr_array((shares, (slots, np.arange(len(members)))), shape=(len(receivers), len(members)))
    stayed, zero = pool.take(receivers), np.zeros(pool.rows.width)
    moved = Rows.of(mixing @ pool.rows.take(members).matrix(zero), zero)
    # Sparse rows would otherwise fill up as the stream goes on.
    short = np.diff(moved.parts[0]) <= np.maximum(np.diff(stayed.rows.parts[0]), SHORT_ROW)
    rows = Rows.stack([stayed.rows, moved]).take(np.arange(len(receivers)) + len(receivers) * short)
    return Examples(rows, stayed.labels, np.where(short, -1, stayed.positions), stayed.tallies)
