"""What a user would try instead, on each transfer task. Writes peers.csv to standard output.

Usage: python -m benchmarks.transfer.peers DATA [TASK...]

Every peer runs on raw and on standardised features, and the SVMs with C = 1 and 10.
"""

import sys

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.transfer.tasks import BUDGETS, TASKS, loss, seeds, splits


def svm(K, y, K_test, C, weight=None):
    if y.ndim == 1:
        if len(set(y)) == 1:
            return np.full(len(K_test), y[0])
        return SVC(C=C, kernel="precomputed").fit(K, y, weight).predict(K_test)
    mean, spread = y.mean(0), y.std(0) + 1e-12
    outputs = [SVR(C=C, kernel="precomputed").fit(K, z, weight).predict(K_test) for z in ((y - mean) / spread).T]
    return np.column_stack(outputs) * spread + mean


def linear(X, y, X_test, weight=None):
    if y.ndim == 1 and len(set(y)) == 1:
        return np.full(len(X_test), y[0])
    return (LogisticRegression(max_iter=100) if y.ndim == 1 else Ridge()).fit(X, y, weight).predict(X_test)


def forest(X, y, X_test):
    kind = RandomForestClassifier if y.ndim == 1 else RandomForestRegressor
    return kind(100, max_features="sqrt", random_state=0).fit(X, y.squeeze()).predict(X_test)


def coral(X_source, X_target):
    from skada import CORALAdapter

    domain = np.r_[np.ones(len(X_source), int), -np.ones(len(X_target), int)]
    adapter = CORALAdapter().fit(np.vstack([X_source, X_target]), sample_domain=domain)
    return lambda X, side: adapter.transform(X, sample_domain=np.full(len(X), side), allow_source=True)


def predictions(split):
    """Yield (peer, labels used, predictions on the test set)."""
    Xs, ys, Xt, yt, X_test, _ = split
    ns = len(ys)
    for n in BUDGETS:
        flag = np.r_[np.zeros(ns), np.ones(n)]
        pooled = np.column_stack([np.vstack([Xs, Xt[:n]]), flag])
        yield "forest pooled", n, forest(pooled, np.r_[ys, yt[:n]], np.column_stack([X_test, np.ones(len(X_test))]))
        yield "forest target", n, forest(Xt[:n], yt[:n], X_test)

    scale = StandardScaler().fit(np.vstack([Xs, Xt])).transform
    views = {"raw": (Xs, Xt, X_test), "scaled": (scale(Xs), scale(Xt), scale(X_test))}
    align = coral(scale(Xs), scale(Xt))
    views["coral"] = (align(scale(Xs), 1), align(scale(Xt), -1), align(scale(X_test), -1))
    for view, (S, T, test) in views.items():
        X = np.vstack([S, T[: BUDGETS[-1]]])
        gamma = 1 / X.var(0).sum()
        K, K_test = rbf_kernel(X, gamma=gamma), rbf_kernel(test, X, gamma=gamma)
        source_only = {C: svm(K[:ns, :ns], ys, K_test[:, :ns], C) for C in (1, 10)}
        for n in BUDGETS:
            end, y = ns + n, np.r_[ys, yt[:n]]
            target = np.arange(end) >= ns
            balanced = np.where(target, ns / n, 1.0)
            both, both_test = K[:end, :end], K_test[:, :end]
            for C in (1, 10):
                tag = f"{view} C={C}"
                yield f"svm source {tag}", n, source_only[C]
                yield f"svm target {tag}", n, svm(K[ns:end, ns:end], yt[:n], K_test[:, ns:end], C)
                yield f"svm pooled {tag}", n, svm(both, y, both_test, C)
                yield f"svm balanced {tag}", n, svm(both, y, both_test, C, balanced)
                same = target[:, None] == target  # feature augmentation (Daume 2007) in kernel form
                yield f"svm augmented {tag}", n, svm(both * (1 + same), y, both_test * (1 + target), C)
            yield f"linear target {view}", n, linear(T[:n], yt[:n], test)
            yield f"linear balanced {view}", n, linear(X[:end], y, test, balanced)


def write(data, tasks):
    print("task,peer," + ",".join(map(str, BUDGETS)))
    for task in tasks:
        losses = {}
        for split in splits(TASKS[task], data, seeds(task)):
            for peer, n, predicted in predictions(split):
                losses.setdefault(peer, {}).setdefault(n, []).append(loss(predicted, split.y_test))
        for peer, curve in losses.items():
            print(f"{task},{peer}," + ",".join(f"{np.mean(curve[n]):.3f}" for n in BUDGETS), flush=True)


if __name__ == "__main__":
    write(sys.argv[1], sys.argv[2:] or TASKS)
