"""A live job on S3: its requests while idle, and its counts after two minutes without the store."""

import os
import time

from benchmarks.figures import table
from tests.jobs import TLSTREAM
from tests.kafka.live import Process, Stream
from tests.proxy import Proxy
from tests.s3 import free_port, running_s3

OUTAGE_SECONDS, SETTLING_SECONDS, IDLE_SECONDS = 120, 40, 60


def outage(broker, rows, folder):
    with running_s3(folder) as s3, Proxy(s3.port) as proxy, Proxy(s3.port) as servers_proxy:
        os.environ.update(s3.environment)
        stream, store = Stream(broker), f"s3://{s3.bucket()}/store"
        stream.send_some()
        run, serve = ["run", *stream.flags(), "--workers=1", "--store", store], ["serve", store, "--port", free_port()]
        with (
            Process([*TLSTREAM, *run], folder / "job.log", env=os.environ | {"AWS_ENDPOINT_URL": proxy.url}) as job,
            Process([*TLSTREAM, *serve], folder / "log", env=os.environ | {"AWS_ENDPOINT_URL": servers_proxy.url}),
        ):
            stream.await_exact(store, job)
            for fault in (503, "reset"):
                proxy.fault = lambda method, path, fault=fault: fault
                stream.send_some()
                time.sleep(OUTAGE_SECONDS / 2)
            proxy.mend()
            began = time.monotonic()
            stream.await_exact(store, job)
            recovery = time.monotonic() - began
            time.sleep(SETTLING_SECONDS)
            for each in (proxy, servers_proxy):
                each.requests.clear()
            time.sleep(IDLE_SECONDS)
            of_job, of_server = (len(each.requests) / IDLE_SECONDS for each in (proxy, servers_proxy))
            writes = sum(method == "PUT" for method, _ in proxy.requests) * 86_400 / IDLE_SECONDS
    return table(
        ["Measure", "Value"],
        [
            ("Requests a second of an idle job", f"{of_job:.2f}"),
            ("Its writes a day", f"{writes:,.0f}"),
            ("Requests a second of an idle server", f"{of_server:.2f}"),
            (f"From the end of a {OUTAGE_SECONDS} s outage to a snapshot with exact counts", f"{recovery:.1f} s"),
        ],
    )
