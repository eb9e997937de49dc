"""Where the slow work runs, and on how many threads."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_lock = threading.Lock()
_holders: list[Any] = []


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own, which the controller must find)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy and SciPy each bring a BLAS whose idle threads spin. On small matrices they only get in each other's way.

    The limit holds for the whole process, so it is lifted only when the last thread inside leaves.
    """
    with _lock:
        _holders.append(None if _holders else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _holders.pop():
                limit.restore_original_limits()


def start(work: Callable[[], Result]) -> Future[Result]:
    """Run `work` on a thread that does not keep the process from ending."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            with one_blas_thread():
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="refit", daemon=True).start()
    return future
