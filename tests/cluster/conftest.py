import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.kafka.live import kill
from tests.proxy import Proxy
from tests.s3 import free_port


@pytest.fixture(scope="module")
def cluster(s3_server):
    """A head with no CPUs and two workers with one each, on loopback, with a token and the S3 server's credentials."""
    # Ray puts sockets in its folder, and their paths must be short.
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as home,
        Proxy(s3_server.port) as s3_proxy,
    ):
        # With this file in HOME, Ray does not probe cloud metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        token, dashboard, agent = secrets.token_hex(32), free_port(), free_port()
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "AWS_"))}
        environment |= s3_server.environment | {
            "AWS_ENDPOINT_URL": s3_proxy.url,
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        command = [sys.executable, Path(__file__).with_name("nodes.py"), str(dashboard), str(agent)]
        with subprocess.Popen(
            command, env=environment, cwd=home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as nodes:
            try:
                about = json.loads(next(line for line in nodes.stdout if line.startswith("nodes "))[6:])
                url = f"http://127.0.0.1:{dashboard}"
                yield SimpleNamespace(
                    **about,
                    grow=lambda: print(file=nodes.stdin, flush=True),
                    url=url,
                    s3_proxy=s3_proxy,
                    dashboard=dashboard,
                    agent=agent,
                    token=token,
                    home=home,
                    environment=environment,
                )
            finally:
                kill(*psutil.Process(nodes.pid).children(recursive=True))
                nodes.kill()
