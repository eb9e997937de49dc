"""A live job's memory and store as the rows go by."""

import time
from contextlib import suppress

import psutil

from benchmarks.figures import table
from tests.broker import eventually
from tests.jobs import TLSTREAM
from tests.kafka.live import Process, read_status
from tlstream.io.kafka.feed import feed
from tlstream.io.kafka.options import KafkaAccess

ROWS, STEP, REPORT_EVERY = 10_000_000, 250_000, 1_000_000
# A store keeps the last minute's versions, so it cannot level off in a shorter run.
SECONDS = 120


def megabytes(sizes):
    total = 0
    for size in sizes:
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            total += size()
    return f"{total / 1e6:,.0f}"


def endurance(broker, rows, folder):
    store, uris = folder / "store", {role: broker.uri(broker.topic(2)) for role in ("source", "target", "labels")}
    run = [*TLSTREAM, "run", *(f"--{role}={uri}" for role, uri in uris.items())]
    run += ["--id=id", "--label=label", "--waiting-mb=64", "--store", store]
    lines, began = [], time.monotonic()

    def counts():
        assert job.process.poll() is None, job.log
        return (read_status(store) or {}).get("rows")

    with Process(run, folder / "job.log") as job:
        for done in range(STEP, ROWS + 1, STEP):
            target = rows.draw(STEP // 2, first_id=done)
            late = target.select(["id", "label"]).take(list(range(0, len(target), 1000)))
            for role, part in {
                "source": rows.draw(STEP // 2),
                "target": target.drop(["label"]),
                "labels": late,
            }.items():
                feed([part], uris[role], KafkaAccess(), format="arrow")
            time.sleep(max(0, began + SECONDS * done / ROWS - time.monotonic()))
            if done % REPORT_EVERY == 0:
                exact = {"source": done // 2, "target": done // 2, "labelled": done // 2000, "rejected": 0}
                eventually(lambda exact=exact: counts() == exact, 300)
                memory = megabytes(lambda p=p: p.memory_full_info().pss for p in [job.process, *job.descendants()])
                disk = megabytes(lambda path=path: path.stat().st_size for path in store.rglob("*.*"))
                lines.append([f"{done:,}", f"{time.monotonic() - began:.0f}", memory, disk])
    return table(["Rows", "Seconds", "Memory, MB", "Store, MB"], lines)
