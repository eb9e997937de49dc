"""Fixtures for a real S3 server on loopback: MinIO, as scripts/install-s3-server installs it."""

import os
import socket
import subprocess
import uuid
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from pyarrow import fs

from tests.broker import eventually, unavailable
from tests.proxy import Proxy


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class S3Server:
    key, secret = "test-key", "test-secret-key"

    def __init__(self, program, folder):
        self.port = free_port()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        settings = {"MINIO_ROOT_USER": self.key, "MINIO_ROOT_PASSWORD": self.secret, "HOME": str(folder)}
        with open(folder / "log", "wb") as log:
            self.process = subprocess.Popen(
                [program, "server", "--address", f"127.0.0.1:{self.port}", folder / "data"],
                env={**settings, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "PATH": os.environ["PATH"]},
                stdout=log,
                stderr=log,
            )

    def ready(self):
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", self.port, timeout=5)
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200

    def files(self):
        return fs.S3FileSystem(
            access_key=self.key,
            secret_key=self.secret,
            region="us-east-1",
            endpoint_override=self.environment["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
        )

    def bucket(self):
        name = f"test-{uuid.uuid4().hex[:8]}"
        self.files().create_dir(name)
        return name


@contextmanager
def running_s3(folder):
    program = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tlstream/s3-server/bin/minio"
    if not program.exists():
        unavailable("no S3 server: run scripts/install-s3-server")
    # The AWS library reads this once, when it is first used.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    server = S3Server(program, folder)
    try:
        eventually(server.ready)
        yield server
    finally:
        server.process.kill()
        server.process.wait()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The name of an empty bucket. The AWS_* variables lead to it, and to nothing else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server.bucket()


@pytest.fixture
def s3_proxy(bucket, s3_server, monkeypatch):
    """A proxy before the S3 server, which the AWS_* variables lead to."""
    with Proxy(s3_server.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy
