"""Send a job to a Ray cluster through the Jobs API, and follow it there."""

import asyncio
import json
import logging
import os
import re
import shutil
import signal
import sys
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import requires
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from tlstream.errors import InputError, JobError
from tlstream.runtime.planning.settings import read_job

Ship = Literal["all", "package", "nothing"]

PACKAGE = Path(__file__).resolve().parents[1]
STOP_SECONDS = 120
"""How long a stopped job has for its last commit. Ray would give it 3 s."""
_LOST_AFTER_SECONDS = 60
"""A dashboard that is silent for this long is taken for lost. Shorter breaks are waited out."""


def dependencies() -> list[str]:
    """What the package needs, but for Ray: a job must use the cluster's own."""
    return [line for line in requires("tlstream") or [] if "extra ==" not in line and not re.match(r"ray\b", line)]


def portable_job(path: Path, given: dict[str, Any]) -> str:
    """The job, checked, as a file that means the same in whichever folder Ray runs it."""
    job = read_job(path.absolute(), given)
    store = given.get("store") or tomllib.loads(path.read_text(encoding="utf-8-sig"))["store"]
    if "://" not in store and not os.path.isabs(store):
        raise InputError(
            f"the store {store!r} is a relative path, so it would be in the job's temporary folder, which Ray deletes. "
            "Give an absolute path on a lasting disk of the head node, or s3://. (--store)"
        )
    settings = job.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"address"})
    for role in settings.keys() & {"source", "target", "labels"}:
        if any(re.match(r"\w+://[^/]*@", uri) for uri in settings[role]):
            raise InputError(
                f"a {role} address holds credentials, which would be stored on the cluster. Take them out."
            )
        settings[role] = [uri if "://" in uri else os.path.abspath(uri) for uri in settings[role]]
    return "".join(f"{name} = {_toml(value)}\n" for name, value in settings.items())


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(name)} = {_toml(item)}" for name, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


class Cluster:
    """A Ray cluster's Jobs API. The token travels only in a header, so it is in no job's metadata."""

    def __init__(self, address: str, token: str = "") -> None:
        if not re.fullmatch(r"https?://[^@\s]+", address):
            raise InputError("the address must be that of Ray's dashboard, such as http://127.0.0.1:8265. (--address)")
        if not re.fullmatch(r"[!-~]*", token):
            raise InputError("Ray's token must be one word of ASCII. Check RAY_AUTH_TOKEN or --token-file.")
        try:
            import aiohttp  # noqa: F401
            import requests
            from ray.job_submission import JobSubmissionClient
        except ImportError:
            raise InputError("submitting needs Ray's job client: pip install 'tlstream[cluster]'") from None
        # Ray's client narrates each upload, and its loggers set their own levels.
        for handler in logging.getLogger("ray").handlers:
            handler.setLevel(logging.WARNING)
        self.address = address
        # Ray would let a leftover RAY_ADDRESS overrule the address that it is given.
        os.environ["RAY_API_SERVER_ADDRESS"] = address
        headers = {"authorization": f"Bearer {token}"} if token else None
        with self._explained(InputError):
            # Ray's client has no timeout.
            requests.head(address, timeout=10)
            self.jobs = JobSubmissionClient(address, headers=headers)

    def submit(self, job: str, name: str, ship: Ship = "all") -> str:
        """Start the job whose file has the text `job`, and return its id. Only that and the package travel."""
        with TemporaryDirectory() as staging, self._explained(JobError):
            folder, package = Path(staging, "job"), Path(staging, "tlstream")
            folder.mkdir()
            (folder / "job.toml").write_text(job, encoding="utf-8")
            environment: dict[str, Any] = {
                "working_dir": str(folder),
                "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)},
            }
            if ship != "nothing":
                # Ray leaves out whatever a .gitignore names, and a virtual environment's names everything.
                shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
                environment["py_modules"] = [str(package)]
            if ship == "all":
                environment["pip"] = {"packages": dependencies(), "pip_check": False}
            return str(
                self.jobs.submit_job(
                    entrypoint="python -m tlstream run job.toml --address auto",
                    runtime_env=environment,
                    metadata={"job_name": name},
                )
            )

    def follow(self, job: str) -> int:
        """Print the job's log until it ends, and return its exit status. Ctrl-C and SIGTERM stop the job."""
        with self._explained(JobError, f" The job may still be running, as {job}."):
            info = asyncio.run(self._tail(job))
        if info.status != "FAILED":
            return 0
        if info.driver_exit_code is None:
            raise JobError(f"the cluster could not run the job: {' '.join(info.message.split())[-600:]}")
        return 2 if info.driver_exit_code == 2 else 1

    async def _tail(self, job: str) -> Any:
        import aiohttp

        def stop() -> None:
            print("Stopping the job once it has committed.", file=sys.stderr)
            with self._explained(JobError):
                self.jobs.stop_job(job)

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        printed, heard = 0, time.monotonic()
        while True:
            try:
                # Proxies cut long connections. A new one sends the log from its start.
                with suppress(RuntimeError, aiohttp.ClientError):
                    seen = 0
                    async for text in self.jobs.tail_job_logs(job):
                        print(text[max(printed - seen, 0) :], end="", flush=True)
                        seen += len(text)
                        printed, heard = max(printed, seen), time.monotonic()
                info, heard = self.jobs.get_job_info(job), time.monotonic()
                if info.status.is_terminal():
                    print(self.jobs.get_job_logs(job)[printed:], end="", flush=True)
                    return info
            except OSError:
                if time.monotonic() - heard > _LOST_AFTER_SECONDS:
                    raise
            await asyncio.sleep(1)

    @contextmanager
    def _explained(self, kind: type[Exception], advice: str = "") -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(
                f"the Ray cluster at {self.address} wants its token. Set RAY_AUTH_TOKEN, or give --token-file."
            ) from None
        except (OSError, RuntimeError) as error:
            raise kind(
                f"Ray's Jobs API does not answer at {self.address} ({' '.join(str(error).split())[:200]}). "
                f"Check the address of the dashboard, usually on port 8265.{advice}"
            ) from None
