"""How many workers a job gets, and whether it is worth starting Ray for them."""

from collections import Counter

from tlstream.errors import InputError
from tlstream.runtime.committing.checkpoint import Checkpoint
from tlstream.runtime.workers.reports import Feed

MOST_BY_DEFAULT = 8
"""Each worker holds a copy of the libraries, and makes every merge longer."""
ROWS_FOR_A_WORKER = 50_000
"""Fewer unread rows do not repay the start of one more worker."""
ROWS_FOR_RAY = 200_000
"""One thread learns fewer source rows in about the time that Ray takes to start."""
TARGET_ROWS_FOR_ONE = 20
"""A shard only decodes target rows and labels, so this many count as one source row."""
FEW_ROWS = 1000
"""A resumed job with fewer unread rows ends before Ray would have started."""


def local_cpus() -> int:
    """The CPUs that this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def unread_rows(state: Checkpoint, feeds: list[Feed]) -> Counter[str] | None:
    """About how many rows are still to be read in each role, or None if a topic may bring any number."""
    if any(feed.live for feed in feeds) and not state.job.until_caught_up:
        return None
    unread: Counter[str] = Counter()
    for feed in feeds:
        done = sum(stop - start for spans in state.ledger.accounts[feed.key].progress.values() for start, stop in spans)
        rows_each = feed.mark["rows_per_offset"] if feed.live else 1
        unread[feed.role] += rows_each * max(0, (feed.input.size(feed.mark) or 0) - done)
    return unread


def choose_workers(asked: int | None, cpus: int, unread: Counter[str] | None, where: str) -> int:
    if (asked or 1) > cpus:
        raise InputError(f"the job needs {asked or 1} CPUs, one for each worker, and {where} has {cpus} (--workers)")
    useful = cpus if unread is None else 1 + unread.total() // ROWS_FOR_A_WORKER
    return asked or min(cpus, useful, MOST_BY_DEFAULT)


def needs_ray(state: Checkpoint, workers: int, unread: Counter[str] | None) -> bool:
    """Workers that were asked for are actors, unless a job that resumes has next to nothing for them to do."""
    if unread is None:
        return True
    if state.job.workers:
        return state.latest is None or unread.total() >= FEW_ROWS
    work = unread["source"] + (unread["target"] + unread["labels"]) // TARGET_ROWS_FOR_ONE
    return workers > 1 and work >= ROWS_FOR_RAY
