"""Shards and the learner as Ray actors. Import it only once Ray has started, which reads its settings on import."""

import gc
import os
from importlib import import_module
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tlstream.errors import InputError, JobError
from tlstream.runtime.workers.hosts import ActorLost


@ray.remote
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
        self.remote = not private
        # A private Ray starts with a scratch HOME.
        self.environment = {"HOME": os.path.expanduser("~")} if private else {}

    def start(self, module: str, name: str, *, cpus: int, spread: bool) -> Any:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        host: Any = Host
        placed = host.options(num_cpus=cpus, scheduling_strategy="SPREAD" if spread else here)
        return placed.remote(module, name, self.environment)

    def call(self, host: Any, method: str, *arguments: Any) -> Any:
        return host.call.remote(method, *arguments)

    def first_done(self, calls: list[Any], timeout: float) -> Any:
        ready, _ = ray.wait(calls, timeout=timeout)
        return ready[0] if ready else None

    def result(self, call: Any) -> Any:
        try:
            return ray.get(call)
        except RayTaskError as error:
            if isinstance(error.cause, InputError | JobError | OSError):
                raise error.cause from None
            raise
        except RayError as error:
            raise ActorLost(str(error).strip().splitlines()[-1]) from error

    def end(self, host: Any) -> None:
        ray.kill(host)
