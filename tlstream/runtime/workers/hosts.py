"""Where shards and the learner live: what a worker pool needs of such a place, and the one in the driver."""

from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from threadpoolctl import threadpool_limits


class ActorLost(Exception):
    pass


class Hosts(Protocol):
    """Each host holds one object, and runs the calls on it one at a time, in order."""

    remote: bool
    """Whether a host may be on another machine."""

    def start(self, module: str, name: str, *, cpus: int, spread: bool) -> Any:
        """A host for a new object of the class `name`: on any node with `spread`, and otherwise beside the driver."""

    def call(self, host: Any, method: str, *arguments: Any) -> Any:
        """Queue a call, and return at once."""

    def first_done(self, calls: list[Any], timeout: float) -> Any:
        """The first in the list that has ended, or None if none does in time."""

    def result(self, call: Any) -> Any:
        """What a call returned. Its own errors come as they were raised; the death of its host is ActorLost."""

    def end(self, host: Any) -> None: ...


class _Host(NamedTuple):
    thread: ThreadPoolExecutor
    guest: Any


class Threads(ExitStack):
    """Hosts that cost nothing to start. Arguments and results are shared, so neither side may change them."""

    remote = False

    def start(self, module: str, name: str, *, cpus: int, spread: bool) -> _Host:
        guest = getattr(import_module(module), name)()
        # As in an actor: BLAS rounds by its number of threads, and the model must not depend on where it was made.
        self.enter_context(threadpool_limits(1))
        # OpenMP keeps its limit for each thread apart.
        host = _Host(ThreadPoolExecutor(1, name, threadpool_limits, (1, "openmp")), guest)
        self.callback(self.end, host)
        return host

    def call(self, host: _Host, method: str, *arguments: Any) -> Future[Any]:
        return host.thread.submit(getattr(host.guest, method), *arguments)

    def first_done(self, calls: list[Future[Any]], timeout: float) -> Future[Any] | None:
        done, _ = wait(calls, timeout, FIRST_COMPLETED)
        return next((call for call in calls if call in done), None)

    def result(self, call: Future[Any]) -> Any:
        return call.result()

    def end(self, host: _Host) -> None:
        host.thread.shutdown(wait=False, cancel_futures=True)
