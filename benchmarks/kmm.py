"""KMM against skada's, on covtype's ten numeric columns under a known selection bias; and its memory at scale."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from benchmarks.datasets import read
from benchmarks.figures import publish, table
from tlstream import KMM

GAMMA = 0.1
ROWS, MANY_ROWS = 10_000, 1_000_000


def biased(X, rows):
    """A source that favours low ground, a uniform target, and the true density ratio at the source's rows."""
    rng = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(1.5 * X[:, 0]))
    source = rng.choice(len(X), rows, p=chance / chance.sum())
    return X[source], X[rng.choice(len(X), rows)], 1 / chance[source]


def squared_mmd(source, target, weightings):
    """Exact, in float64, for each row of `weightings` once it is scaled to mean 1."""
    rows = np.vstack([source, target])
    shares = weightings / weightings.sum(axis=1, keepdims=True)
    coef = np.hstack([shares, np.full((len(shares), len(target)), -1 / len(target))])
    blocks = np.array_split(np.arange(len(rows)), 40)
    return sum(((coef @ rbf_kernel(rows, rows[b], gamma=GAMMA)) * coef[:, b]).sum(axis=1) for b in blocks)


def ours(source, target):
    return KMM(GAMMA).fit(source, target).weights_


def skadas(source, target):
    from skada import KMMReweightAdapter  # here, so that it is not in the memory measured below

    domains = np.repeat([1, -1], [len(source), len(target)])
    return KMMReweightAdapter(gamma=GAMMA).fit(np.vstack([source, target]), sample_domain=domains).source_weights_


def timed(weigh, source, target):
    """The weights, and the median of as many runs as start within a second."""
    weigh(source[:300], target[:300])  # imports and compiled code load once
    runs = []
    with threadpool_limits(1):
        while sum(runs) < 1:
            start = time.process_time()
            weights = weigh(source, target)
            runs.append(time.process_time() - start)
    return weights, np.median(runs)


def at_scale(X):
    source, target, ratio = biased(X, MANY_ROWS)
    weights, seconds = timed(ours, source, target)
    return seconds, np.corrcoef(weights, ratio)[0, 1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def run(data):
    X = read("covtype", data)[0][:, :10]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:
        long, agreement, peak = fresh.submit(at_scale, X).result()

    source, target, ratio = biased(X, ROWS)
    results = {"skada": timed(skadas, source, target), "tlstream": timed(ours, source, target)}
    before, *after = squared_mmd(source, target, np.array([np.ones(ROWS), *(w for w, _ in results.values())]))
    rows = [
        [f"{ROWS:,}", name, f"{seconds:.3g}", f"{left / before:.2%}", f"{np.corrcoef(weights, ratio)[0, 1]:.2f}"]
        for (name, (weights, seconds)), left in zip(results.items(), after, strict=True)
    ]
    rows.append([f"{MANY_ROWS:,}", "tlstream", f"{long:.3g}", "not measured", f"{agreement:.2f}"])
    header = ["Rows a side", "KMM", "CPU s", "Squared MMD left", "Correlation with the true ratio"]
    summary = (
        f"At {ROWS:,} rows a side tlstream is {results['skada'][1] / results['tlstream'][1]:.0f}x as fast as skada. "
        f"The process that weighs {MANY_ROWS:,} rows a side peaks at {peak:.2f} GB, its input included."
    )
    publish("kmm", f"{table(header, rows)}\n\n{summary}")
