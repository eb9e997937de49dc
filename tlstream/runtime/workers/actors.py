"""Shards and the learner as Ray actors."""

import gc
import os
from importlib import import_module
from typing import Any

from tlstream.errors import InputError, JobError
from tlstream.runtime.workers.hosts import ActorLost

OUT_OF_MEMORY = "Ray killed it because its node was running out of memory. Give the node more, or use fewer --workers"


class Host:
    """An actor around a plain class, on one thread."""

    def __init__(self, module: str, name: str, environment: dict[str, str]) -> None:
        import pyarrow
        from threadpoolctl import threadpool_limits

        os.environ.update(environment)
        # What the libraries load stays for good, and searching it for garbage only slows the start.
        gc.disable()
        self.guest = getattr(import_module(module), name)()
        gc.freeze()
        gc.enable()
        threadpool_limits(1)
        pyarrow.set_cpu_count(1)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.guest, method)(*arguments)


class Actors:
    """See `tlstream.runtime.workers.hosts.Hosts`."""

    def __init__(self, private: bool) -> None:
        # Ray reads its settings when it is first imported, so that waits until they are made.
        import ray

        self.ray, self.remote = ray, not private
        self.actor_class: Any = ray.remote(Host)
        # A private Ray starts with a scratch HOME.
        self.environment = {"HOME": os.path.expanduser("~")} if private else {}

    def start(self, module: str, name: str, *, cpus: int, spread: bool) -> Any:
        node = self.ray.get_runtime_context().get_node_id()
        here = self.ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        placed = self.actor_class.options(num_cpus=cpus, scheduling_strategy="SPREAD" if spread else here)
        return placed.remote(module, name, self.environment)

    def call(self, host: Any, method: str, *arguments: Any) -> Any:
        return host.call.remote(method, *arguments)

    def first_done(self, calls: list[Any], timeout: float) -> Any:
        ready, _ = self.ray.wait(calls, timeout=timeout)
        return ready[0] if ready else None

    def result(self, call: Any) -> Any:
        try:
            return self.ray.get(call)
        except self.ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError | JobError | OSError):
                raise error.cause from None
            raise
        except self.ray.exceptions.RayError as error:
            killed = isinstance(error, self.ray.exceptions.OutOfMemoryError) or "low on memory" in str(error)
            raise ActorLost(OUT_OF_MEMORY if killed else str(error).strip().splitlines()[-1]) from error

    def end(self, host: Any) -> None:
        self.ray.kill(host)
