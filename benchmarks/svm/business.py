"""Business tables that `MarkovSVC` was not tuned on, the two sets that are hardest for it, and two threads.

This part also runs alone, in under four minutes: python -m benchmarks.svm.business --data DATA
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from benchmarks.figures import publish, table
from benchmarks.svm.contenders import faster, ours, peers
from benchmarks.svm.sets import HARDEST, TABLES, load, load_table
from tlstream import MarkovSVC

THREADED, THREAD_REPEATS = ("ijcnn1", "a9a"), 7
HEADER = ["Set", "Rows, columns", "MarkovSVC, s", "scikit-learn, s", "sklearnex, s", "Fit", "Exact error %"]


def run(data):
    tables = {name: load_table(name, data) for name in TABLES}
    works = {name: load(name, data) for name in THREADED} | tables
    rows = [[name, f"{speedup(partial(fit, work)):.2f}x"] for name, work in works.items()]
    publish("svm-threads", table(["Set", "Two threads against one"], [*rows, ["Plain GEMM", f"{gemm():.2f}x"]]))

    rows, ratios, excesses = zip(*(race(name, work) for name, work in tables.items()), strict=True)
    mean = [
        "**Mean** (geometric for ratios)",
        *[""] * 4,
        f"**{gmean(ratios):.1f}x**",
        "",
        f"**{np.mean(excesses):+.3f}**",
    ]
    publish("svm-tables", table([*HEADER, "Ours, points"], [*rows, mean]))
    rows = [race(name, load(name, data))[0] for name in HARDEST]
    publish("svm-hardest", table([*HEADER, "Ours, points"], rows))


def race(name, work):
    """A row of the table, the ratio to the faster peer, and the error above its."""
    us, (plain, intel) = ours(work), peers(work)
    best = faster(plain, intel)
    ratio, excess = best.fit / us.fit, us.error - best.error
    times, shape = (result.seconds for result in (us, plain, intel)), "{:,}, {}".format(*work.X.shape)
    return [name, shape, *times, f"{ratio:.1f}x", f"{best.error:.3f}", f"{excess:+.3f}"], ratio, excess


def fit(work, threads):
    MarkovSVC(C=work.C, gamma=work.gamma, n_jobs=threads).fit(work.X, work.y)


def gemm():
    halves = [np.ones((2000, 2000), np.float32)] * 2

    def multiply(threads):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(np.matmul, halves, halves))

    return speedup(multiply)


def speedup(call):
    """The median wall time of `call(1)` over that of `call(2)`. They take turns, so that both meet the same noise."""
    times = np.empty((THREAD_REPEATS, 2))
    for repeat, threads in np.ndindex(times.shape):
        began = time.perf_counter()
        call(threads + 1)
        times[repeat, threads] = time.perf_counter() - began
    one, two = np.median(times, axis=0)
    return one / two


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets (see docs/benchmarks.md)")
    with threadpool_limits(1):
        run(parser.parse_args().data)
