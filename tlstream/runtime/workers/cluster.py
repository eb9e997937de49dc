"""Starting a private Ray, or joining a cluster, and checking that the job can run there."""

import logging
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tlstream.errors import InputError, JobError
from tlstream.runtime.workers.janitor import tended_folder
from tlstream.store.backends import Folder
from tlstream.store.store import Store

log = logging.getLogger("tlstream")

NOTICE_SECONDS = 15.0
"""An autoscaler looks every 5 s, so a cluster that has not begun to grow by now will not."""
GROWTH_SECONDS = 900.0
"""New nodes may have to be bought, booted and given an image."""
RELEASE_SECONDS = 3.0
"""The actors of a job that has just ended take a moment to give their CPUs back."""

PRIVATE = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this binds Ray to 127.0.0.1 on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # By default actors yield to every other process, such as a broker on the same machine, and labels wait.
    "RAY_worker_niceness": "0",
}


_imported_for_loopback = False


@contextmanager
def _environment(**settings: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


@contextmanager
def private_ray(actors: int) -> Iterator[None]:
    """A Ray that listens on loopback, takes a token, contacts nothing, and leaves neither process nor file."""
    global _imported_for_loopback
    _imported_for_loopback |= "ray" not in sys.modules
    if not _imported_for_loopback:
        log.warning("Ray was imported before the job began, so it may listen beyond loopback; it still wants a token")
    with tended_folder() as (scratch, hand_over), _environment(**PRIVATE):
        import ray

        # No switch stops Ray from probing cloud metadata addresses, but it does not if this file is in HOME.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        try:
            try:
                with _environment(HOME=scratch):
                    ray.init(
                        address="local",
                        num_cpus=actors,
                        num_gpus=0,
                        include_dashboard=False,
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                        _temp_dir=scratch,
                    )
            except Exception as error:  # Ray raises a bare Exception at its limit of 30 s, which is fixed.
                reason = str(error).strip().partition("\n")[0].partition(". ")[0] or type(error).__name__
                raise JobError(
                    f"Ray did not start ({reason}). The machine may be too busy, or short of memory. "
                    "Nothing has been learned or lost; run the job again."
                ) from None
            finally:
                hand_over()
            yield
        finally:
            _end_autoscaler(scratch)
            ray.shutdown()


def _end_autoscaler(scratch: str) -> None:
    """Ray would end it after the server that it reports to, and then wait a second for its last report."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            command = " ".join(child.cmdline())
            if "autoscaler" in command and scratch in command:
                child.kill()


@contextmanager
def joined_ray(address: str, store: Store, wanted: int = 1) -> Iterator[int]:
    """Join a cluster, let it grow if it has fewer than `wanted` CPUs free, and give the number that then are."""
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    import ray

    if isinstance(store.files, Folder) and "runtime_resources" in store.files.root.resolve().parts:
        raise InputError(
            f"the store {store.uri} would be in the job's temporary folder, which Ray deletes; "
            "give an absolute path on a lasting disk, or s3://"
        )
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ray.exceptions.RayError) as error:
        raise JobError(f"cannot join the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    try:
        deadline = time.monotonic() + RELEASE_SECONDS
        while free_cpus() < ray.cluster_resources().get("CPU", 0) and time.monotonic() < deadline:
            time.sleep(0.2)
        free = free_cpus()
        yield wanted if free < wanted and _grows_to(wanted) else free
    finally:
        ray.shutdown()


def _grows_to(cpus: int) -> bool:
    """An autoscaler adds nodes only for work that is waiting, which a placement group stands for."""
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_status

    log.info("waiting for %d free CPU%s; an autoscaling cluster adds nodes now", cpus, "s" * (cpus > 1))
    demand, began = ray.util.placement_group([{"CPU": 1}] * cpus), time.monotonic()
    # Ray does not say whether a cluster can grow. One with no CPU at all is surely waiting for its workers.
    patience = NOTICE_SECONDS if ray.cluster_resources().get("CPU") else GROWTH_SECONDS
    try:
        while not demand.wait(1):
            status = get_cluster_status(ray.get_runtime_context().gcs_address)
            if status.pending_launches or status.pending_nodes:
                patience = GROWTH_SECONDS
            if time.monotonic() - began > patience:
                return False
        return True
    finally:
        ray.util.remove_placement_group(demand)


def free_cpus() -> int:
    import ray

    return int(ray.available_resources().get("CPU", 0))
