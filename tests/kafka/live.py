"""A job as a user runs it, and a stream whose every record is accounted for."""

import json
import os
import re
import shutil
import subprocess
from contextlib import suppress

import numpy as np
import psutil
import pyarrow as pa

from tests.broker import arrow, eventually
from tlstream import load
from tlstream.errors import InputError
from tlstream.query.status import status
from tlstream.store.store import Store

WORKERS = min(2, len(os.sched_getaffinity(0)))
PATIENCE = 240


def kill(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Process:
    """A command in the background. Leaving it as a context ends the command and all that it started."""

    def __init__(self, arguments, log, **settings):
        self.log_path, self.family = log, set()
        with open(log, "wb") as out:
            self.process = psutil.Popen(list(map(str, arguments)), stdout=out, stderr=subprocess.STDOUT, **settings)

    @property
    def log(self):
        return self.log_path.read_text()

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            self.family |= set(self.process.children(recursive=True))
        return sorted(filter(running, self.family), key=lambda process: process.pid)

    def actors(self):
        return [process for process in self.descendants() if _command(process).startswith("ray::Host")]

    def wait(self):
        self.descendants()
        return self.process.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        family = self.descendants()
        # A job that is killed cannot remove its Ray's folder.
        scratch = set(re.findall(r"--temp_dir=(/tmp/tlstream-\w+)", " ".join(map(_command, family))))
        kill(self.process, *family)
        self.process.wait()
        for folder in scratch:
            shutil.rmtree(folder, ignore_errors=True)


def _command(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


class Stream:
    """Topics of source rows, target rows and late labels. The target's boundary is not the source's."""

    def __init__(self, broker, seed=0):
        self.broker, self.random = broker, np.random.default_rng(seed)
        self.topics = {role: broker.topic(partitions=3) for role in ("source", "target", "labels")}
        self.counts = dict.fromkeys(["source", "target", "labelled", "rejected"], 0)
        self.truth = []
        self.unseen = self.draw(3000, target=True)

    def flags(self):
        uris = [f"--{role}={self.broker.uri(topic)}" for role, topic in self.topics.items()]
        return [*uris, "--id=id", "--label=quality"]

    def draw(self, rows, *, target):
        a, b, c = self.random.normal(0.3 * target, 1, (3, rows))
        quality = np.where(a + np.sin(2 * b) + 1.5 * c * target > 0.3, "up", "down")
        return pa.table({"a": a, "b": b, "c": c, "quality": quality})

    def send_source(self, rows):
        batches = self.draw(rows, target=False).to_batches(200)
        self.broker.send(self.topics["source"], [arrow(pa.Table.from_batches([batch])) for batch in batches])
        self.counts["source"] += rows

    def new_target(self, rows):
        """Unlabelled records, and the late label of each."""
        records = self.draw(rows, target=True).to_pylist()
        for record in records:
            record["id"] = f"row-{len(self.truth)}"
            self.truth.append({"id": record["id"], "quality": record.pop("quality")})
        return records, self.truth[-rows:]

    def send_json(self, role, records, **counts):
        self.broker.send(self.topics[role], [json.dumps(record).encode() for record in records])
        for name, count in counts.items():
            self.counts[name] += count

    def send_some(self, source=1000, target=400, labels=20):
        """A bit of everything: half the labels come before their rows, and one comes twice."""
        records, late = self.new_target(target)
        self.send_json("labels", late[: labels // 2])
        self.send_source(source)
        self.send_json("target", [*records, "not a record"], target=target, rejected=1)
        self.send_json("labels", late[labels // 2 - 1 : labels], labelled=labels)

    def accuracy(self, store):
        return float(np.mean(load(store).predict(self.unseen.drop(["quality"])) == self.unseen["quality"].to_numpy()))

    def await_exact(self, store, job):
        """Wait until ledger and model both hold every record sent. They must never hold more."""

        def exact():
            assert job.process.poll() is None, job.log
            now = read_status(store)
            if not now or not now["model"]:
                return False
            assert all(now["rows"][name] <= count for name, count in self.counts.items()), (now["rows"], self.counts)
            learned = sum(source["rows"] for source in now["model"]["sources"].values()), now["model"]["labels"]
            return now["rows"] == self.counts and learned == (self.counts["source"], self.counts["labelled"]) and now

        try:
            return eventually(exact, PATIENCE)
        except AssertionError as error:
            error.add_note(f"sent {self.counts}\nstatus {read_status(store)}\n{job.log}")
            raise


def read_status(store):
    with suppress(InputError):
        found = status(Store(store))
        return found if found["version"] else None
