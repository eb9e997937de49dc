"""Share work between threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")


@cache
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(count, "tlstream")


def meanwhile(work: Callable[[], Result], threads: int) -> Callable[[], Result]:
    """Start `work` on a spare thread, if threads are allowed. Call what is returned for the result."""
    return work if threads == 1 else _workers(threads, os.getpid()).submit(work).result


def in_parallel(work: Callable[[int, int], None], size: int, threads: int, multiple: int, lead: int = 0) -> None:
    """Call `work(start, stop)` on parts of range(size) that start at multiples of `multiple`.

    The caller's part is larger by `lead`, which it gets through while the other threads wake.
    """
    useful = min(threads, size // max(lead, multiple))
    if useful < 2:
        return work(0, size)
    edges = [
        (lead + (size - lead) * part // useful + multiple // 2) // multiple * multiple for part in range(1, useful)
    ]
    pool = _workers(threads, os.getpid())
    others = [pool.submit(work, start, stop) for start, stop in zip(edges, [*edges[1:], size], strict=True)]
    work(0, edges[0])
    for other in others:
        other.result()
    return None
