"""Starting a private Ray, or joining a cluster, and checking that the job can run there."""

import logging
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from tlstream.errors import InputError, JobError
from tlstream.runtime.workers.janitor import tended_folder
from tlstream.store.backends import Folder
from tlstream.store.store import Store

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


@contextmanager
def private_ray(actors: int) -> Iterator[None]:
    """A Ray that listens on loopback, takes a token, contacts nothing, and leaves neither process nor file."""
    with tended_folder() as (scratch, hand_over), mock.patch.dict(os.environ, PRIVATE):
        import ray

        # No switch stops Ray from probing cloud metadata addresses, but it does not if this file is in HOME.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        try:
            # If Ray had been imported already, this process has missed the variable that binds it to loopback.
            loopback = mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
            with mock.patch.dict(os.environ, HOME=scratch), loopback:
                ray.init(
                    address="local",
                    num_cpus=actors,
                    num_gpus=0,
                    include_dashboard=False,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=scratch,
                )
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
def joined_ray(address: str, store: Store) -> Iterator[int]:
    """Join a cluster, and give the number of its CPUs that are free."""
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
        # The actors of a job that has just ended take a moment to give their CPUs back.
        deadline = time.monotonic() + 3
        while free_cpus() < ray.cluster_resources().get("CPU", 0) and time.monotonic() < deadline:
            time.sleep(0.2)
        yield free_cpus()
    finally:
        ray.shutdown()


def free_cpus() -> int:
    import ray

    return int(ray.available_resources().get("CPU", 0))
