"""Share work between threads.

Long jobs are split in advance, by `in_parallel`. The solver's passes are too short for that: waking a thread, or
handing over the GIL, can take as long as the pass. So in `as_team` the threads claim tasks from a shared counter inside
compiled code, and a helper that is done stays awake there for a moment, in case another pass follows.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types

from tlstream.kernels.compiled import inlined
from tlstream.kernels.lanes import intrinsic

Team = tuple[np.ndarray, np.ndarray, bool]
"""The job's counters, the process's count of jobs, and whether this thread is a helper."""
TEAM = types.Tuple((types.int64[::1], types.int64[::1], types.boolean))
CLAIMED, DONE, JOB = range(3)
# A waiting thread offers its core to others after this many reads, which take a few microseconds. An idle helper goes
# to sleep after this many such rounds, which span a solver's step.
READS, ROUNDS = 10_000, 200
_JOBS = np.zeros(1, np.int64)

Result = TypeVar("Result")


@cache
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(count, "tlstream")


def meanwhile(work: Callable[[], Result], threads: int) -> Callable[[], Result]:
    """Start `work` on a spare thread, if threads are allowed. Call what is returned for the result."""
    return work if threads == 1 else _workers(threads - 1, os.getpid()).submit(work).result


def in_parallel(work: Callable[[int, int], None], size: int, threads: int, multiple: int) -> None:
    """Call `work(start, stop)` on parts of range(size) that start at multiples of `multiple`."""
    useful = min(threads, size // multiple)
    if useful < 2:
        return work(0, size)
    edges = [(size * part // useful + multiple // 2) // multiple * multiple for part in range(1, useful)]
    pool = _workers(threads, os.getpid())
    others = [pool.submit(work, start, stop) for start, stop in zip(edges, [*edges[1:], size], strict=True)]
    work(0, edges[0])
    for other in others:
        other.result()
    return None


def as_team(compiled_work: Callable[..., None], arguments: tuple[Any, ...], threads: int) -> None:
    """Call `compiled_work(*arguments, team)` on each thread. It must `join`, `claim` and `finish` tasks, and `leave`.

    The caller waits for claimed tasks only, so a helper that starts late, or never, holds nothing up.
    """
    counters = np.zeros(3, np.int64)
    for _ in range(threads - 1):
        _workers(threads - 1, os.getpid()).submit(compiled_work, *arguments, (counters, _JOBS, True))
    compiled_work(*arguments, (counters, _JOBS, False))


def _cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def _increment(_: Any, array: Any, at: Any) -> Any:
    """Add 1 to `array[at]` atomically, and return what it held before."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", _cell(context, builder, signature, values), values[1].type(1), "acq_rel")

    return types.int64(array, types.int64), generate


@intrinsic
def _read(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, values), "acquire", 8)

    return types.int64(array, types.int64), generate


@intrinsic
def _yield_core(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(builder.module.declare_intrinsic("sched_yield", fnty=kind), [])

    return types.int32(), generate


@inlined
def _reaches(counters: np.ndarray, at: int, goal: int) -> bool:
    """Wait one round for `counters[at]` to reach `goal`."""
    for _ in range(READS):
        if _read(counters, at) >= goal:
            return True
    _yield_core()
    return False


@inlined
def join(team: Team, tasks: int) -> bool:
    """Whether any task is left. The caller also releases the waiting helpers here, where it no longer holds the GIL."""
    counters, jobs, helper = team
    if not helper:
        counters[JOB] = _increment(jobs, 0) + 1
    return _read(counters, CLAIMED) < tasks


@inlined
def claim(team: Team) -> int:
    """The number of a task that no other thread has. It is past the last one when none is left."""
    return _increment(team[0], CLAIMED)


@inlined
def finish(team: Team) -> None:
    _increment(team[0], DONE)


@inlined
def leave(team: Team, tasks: int) -> None:
    """The caller waits until all tasks are finished, and a helper a little while for the next job."""
    counters, jobs, helper = team
    if helper:
        for _ in range(ROUNDS):
            if _reaches(jobs, 0, _read(counters, JOB) + 1):
                break
    else:
        while not _reaches(counters, DONE, tasks):
            pass
