"""Share a loop between threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


@cache
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(count, "tlstream")


def in_parallel(work: Callable[[int, int], None], size: int, threads: int, multiple: int = 1) -> None:
    """Call `work(start, stop)` on equal parts of range(size), each starting at a multiple of `multiple`."""
    if threads == 1 or size <= multiple:
        return work(0, size)
    share = -(-size // (threads * multiple)) * multiple
    pool = _workers(threads - 1, os.getpid())
    others = [pool.submit(work, start, min(start + share, size)) for start in range(share, size, share)]
    work(0, share)
    for other in others:
        other.result()
    return None
