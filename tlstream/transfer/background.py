"""Where the slow work runs, and on how many threads."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ContextDecorator
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own, which the controller must find)

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _OneBlasThread(ContextDecorator):
    """NumPy and SciPy each bring a BLAS whose idle threads spin. On small matrices they only get in each other's way.

    The limit holds for the whole process, so it is lifted only when the last thread inside leaves.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._limited: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limited = [(blas, threads) for blas in _blas() if (threads := blas.get_num_threads()) != 1]
                for blas, _ in self._limited:
                    blas.set_num_threads(1)
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                for blas, threads in self._limited:
                    blas.set_num_threads(threads)


one_blas_thread = _OneBlasThread()


def start(work: Callable[[], Result]) -> Future[Result]:
    """Run `work` on a thread that does not keep the process from ending."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            with one_blas_thread:
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="refit", daemon=True).start()
    return future
