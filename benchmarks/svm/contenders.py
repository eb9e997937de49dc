"""Time a model on one thread. A peer runs in a process of its own, so that it can be stopped once it has lost."""

import multiprocessing
import signal
import time
from typing import NamedTuple

import numpy as np
from sklearn import svm
from sklearnex import svm as intel
from threadpoolctl import threadpool_limits

from tlstream import MarkovSVC

PEERS = {"sklearnex": (intel.SVC, {"n_jobs": 1}), "scikit-learn": (svm.SVC, {})}
LARGE_CACHE, SMALL_CACHE = 2000, 200  # MB
# A peer may always take this long, so that its time is shown wherever that is cheap.
PATIENCE = 3
# A fit this slow is not tried again with the smaller cache.
SLOW = 25
# A call is timed this often, or as often as starts within these seconds.
REPEATS, REPEAT_SECONDS = 5, 1


class Result(NamedTuple):
    fit: float
    predict: float = np.inf
    wrong: np.ndarray | None = None
    """Which test rows were misclassified. None if the fit was stopped, and then `fit` is a lower bound."""

    @property
    def error(self):
        return 100 * self.wrong.mean()

    @property
    def seconds(self):
        return f"{self.fit:.3g}" if self.wrong is not None else f"over {self.fit:.3g}"


def timed(call):
    """The median CPU time of repeated calls, and the last one's result."""
    times = []
    while len(times) < REPEATS and sum(times) < REPEAT_SECONDS:
        began, result = time.process_time(), call()
        times.append(time.process_time() - began)
    return float(np.median(times)), result


def measure(model, load, limit=0):
    """CPU seconds to fit and to predict. A fit that uses more than a non-zero `limit` ends the process."""
    model.fit(load.X[:600], load.y[:600]).predict(load.X_test[:200])

    def fit():
        signal.setitimer(signal.ITIMER_PROF, limit)
        model.fit(load.X, load.y)
        signal.setitimer(signal.ITIMER_PROF, 0)

    fitting, _ = timed(fit)
    predicting, predicted = timed(lambda: model.predict(load.X_test))
    return Result(fitting, predicting, predicted != load.y_test)


def ours(load):
    return measure(MarkovSVC(C=load.C, gamma=load.gamma), load)


def peer(name, load, limit=0):
    """The peer's result with its better cache. It is stopped at `limit`, and with the smaller cache once that has lost.

    A peer that is stopped with the larger cache is not tried with the smaller.
    """
    first = _apart(name, LARGE_CACHE, load, limit)
    if first.wrong is None or first.fit > SLOW:
        return first
    second = _apart(name, SMALL_CACHE, load, first.fit)
    return Result(min(first.fit, second.fit), min(first.predict, second.predict), first.wrong)


def peers(load):
    """scikit-learn, which is stopped once it is both slow and the slower, and sklearnex."""
    intel = peer("sklearnex", load)
    return peer("scikit-learn", load, max(PATIENCE, intel.fit)), intel


def faster(*results):
    return min(results, key=lambda result: (result.wrong is None, result.fit))


def _apart(name, cache, load, limit):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(theirs, name, cache, load, limit))
    process.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        process.join()
        if process.exitcode != -signal.SIGPROF:
            raise
        return Result(limit)
    finally:
        process.join()


def _report(pipe, name, cache, load, limit):
    kind, settings = PEERS[name]
    with threadpool_limits(1):
        pipe.send(measure(kind(C=load.C, gamma=load.gamma, cache_size=cache, **settings), load, limit))
