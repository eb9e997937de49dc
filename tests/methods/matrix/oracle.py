"""CBCMatMHKS as a plain NumPy loop over the paper's steps. The tests and the benchmark compare against it."""

from itertools import combinations

import numpy as np


def differences(positive, negative):
    """Every Δp, and γ."""
    deltas = np.array([p - q for p in positive for q in negative])
    return deltas, np.linalg.norm(deltas.reshape(len(deltas), -1), 2) ** 2 / len(deltas)


def objective(A, phi, deltas, gamma, c, lam, u, v, v0, b):
    errors = phi * (u @ A @ v + v0) - 1 - b
    between = gamma * (u @ u) * (v @ v) - np.mean((u @ deltas @ v) ** 2)
    return errors @ errors + c * (len(u) * u @ u + len(v) * v @ v) + lam * between


def steps(A, phi, deltas, gamma, c, lam, max_iter=500):
    """Yield (u, v, v0, b, J) after each step 2."""
    count, m, n = A.shape
    u, b, previous = np.full(m, 0.5), np.full(count, 1e-6), np.inf
    for _ in range(max_iter):
        Y = phi[:, None] * np.column_stack([u @ A, np.ones(count)])
        Q = np.zeros((n + 1, n + 1))
        seen = u @ deltas
        Q[:n, :n] = (c * n + lam * gamma * u @ u) * np.eye(n) - lam / len(deltas) * seen.T @ seen
        solution = np.linalg.solve(Y.T @ Y + Q, Y.T @ (1 + b))
        v, v0 = solution[:n], solution[n]
        J = objective(A, phi, deltas, gamma, c, lam, u, v, v0, b)
        yield u, v, v0, b, J
        e = Y @ solution - 1 - b
        change = 0.99 * (e + np.abs(e))
        b = b + change
        if np.linalg.norm(change) <= 1e-4 and abs(previous - J) < 1e-6 * J:
            return
        previous = J
        Z, seen = phi[:, None] * (A @ v), deltas @ v
        Q = (c * m + lam * gamma * v @ v) * np.eye(m) - lam / len(deltas) * seen.T @ seen
        u = np.linalg.solve(Z.T @ Z + Q, Z.T @ (1 + b - v0 * phi))


def fit_pairs(A, y, centres, c, lam):
    """The last (u, v, v0, b, J) of every pair of classes, with the later class positive."""
    fitted = []
    for (first, theirs), (second, ours) in combinations(zip(np.unique(y), centres, strict=True), 2):
        rows = (y == first) | (y == second)
        *_, last = steps(A[rows], np.where(y[rows] == second, 1.0, -1.0), *differences(ours, theirs), c, lam)
        fitted.append(last)
    return fitted
