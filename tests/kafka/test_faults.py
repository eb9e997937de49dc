"""One long job with a fault in each round. TLSTREAM_FAULT_ROUNDS=50 is the full test; TLSTREAM_FAULT_SEED varies it."""

import errno
import json
import os
import random
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pyarrow as pa
import pytest

from tests.broker import eventually, unavailable
from tests.jobs import TLSTREAM
from tests.kafka.live import PATIENCE, WORKERS, Process, Stream, kill, read_status, running
from tlstream import load
from tlstream.errors import InputError
from tlstream.store.store import Store

ROUNDS = int(os.environ.get("TLSTREAM_FAULT_ROUNDS", 5))
SEED = int(os.environ.get("TLSTREAM_FAULT_SEED", 0))
FIRST = ["kill_driver", "kill_mid_commit", "kill_actor", "kill_broker", "fill_disk"]
FURTHER = ["kill_actor", "kill_all_actors", "terminate", "freeze"]
NOISE = 0.02
DISK_MB = 100 + 32 * ROUNDS
"""The source's pool grows with each round, and each kept version has its own."""


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a file system of DISK_MB that vanishes with the test, or None where that is not permitted."""
    mount = f'mount -t tmpfs -o size={DISK_MB}m tmpfs "$0" && echo mounted && exec cat'
    (folder := tmp_path / "disk").mkdir()
    with subprocess.Popen(
        ["unshare", "-rm", "sh", "-c", mount, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        yield Path(f"/proc/{holder.pid}/root{folder}") if holder.stdout.readline() else None


class Ordeal(ExitStack):
    """Each fault strikes while records are on their way, and leaves a job running."""

    def __init__(self, broker, store, logs):
        super().__init__()
        self.stream, self.store, self.logs, self.random = Stream(broker, SEED), store, logs, random.Random(SEED)
        self.starts = 0

    def start(self):
        self.starts += 1
        command = [*TLSTREAM, "run", *self.stream.flags(), "--store", self.store]
        command += ["--workers", self.random.randint(1, WORKERS)]
        self.job = self.enter_context(Process(command, self.logs / f"job-{self.starts}.log"))

    def restart(self):
        self.job.__exit__()
        self.start()

    def stir(self):
        self.stream.send_some()
        time.sleep(self.random.expovariate(2))

    def kill_driver(self):
        self.stir()
        self._kill_driver()

    def _kill_driver(self):
        actors = self.job.actors()
        self.job.process.kill()
        eventually(lambda: not any(map(running, actors)))
        self.restart()

    def kill_mid_commit(self):
        """Freeze the driver when a new file appears, and kill it if that file's manifest is not there yet."""
        while True:
            self.stream.send_some(source=200, target=50, labels=2)
            deadline = time.monotonic() + 1
            version, files = Store(self.store).latest(), set(os.listdir(self.store / "data"))
            while time.monotonic() < deadline and files.issuperset(os.listdir(self.store / "data")):
                pass
            self.job.process.suspend()
            eventually(lambda: self.job.process.status() == "stopped")
            if Store(self.store).latest() == version and not files.issuperset(os.listdir(self.store / "data")):
                return self._kill_driver()
            self.job.process.resume()

    def kill_actor(self):
        self.stir()
        kill(self.random.choice(self.job.actors()))

    def kill_all_actors(self):
        self.stir()
        kill(*self.job.actors())

    def kill_broker(self):
        self.stir()
        self.stream.broker.kill()
        eventually(lambda: read_status(self.store)["job"]["state"] == "waiting" or self.job.process.poll() is not None)
        assert self.job.process.poll() is None, self.job.log
        assert "no Kafka broker answers" in eventually(lambda: "answers" in self.job.log and self.job.log)
        if self.random.random() < 0.5:
            kill(self.random.choice(self.job.actors()))
        self.stream.broker.start()

    def fill_disk(self):
        self.stir()
        ballast = self.store.parent / "ballast"
        with open(ballast, "wb", buffering=0) as file:
            # Pruning frees room, and a little is left at first so that the disk can fill up within a file.
            spare = self.random.choice([0, 4096, 50_000])
            while self.job.process.poll() is None:
                with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
                    while True:
                        file.write(bytes(1 << 20))
                file.seek(file.truncate(file.tell() - spare))
                spare = 0
                self.stream.send_some(source=200, target=50, labels=2)
                time.sleep(0.5)
        assert self.job.wait() == 1
        assert "space" in self.job.log.splitlines()[-1] and "Traceback" not in self.job.log, self.job.log
        self.open_every_snapshot()
        ballast.unlink()
        self.restart()

    def terminate(self):
        self.stir()
        self.job.process.terminate()
        assert self.job.wait() == 0, self.job.log
        self.restart()

    def freeze(self):
        self.stir()
        sleeper = self.job
        sleeper.process.suspend()
        self.start()
        self.stream.send_some()
        self.stream.await_exact(self.store, self.job)
        sleeper.process.resume()
        assert sleeper.wait() == 1
        assert "taken over" in sleeper.log and "Traceback" not in sleeper.log, sleeper.log

    def open_every_snapshot(self):
        for version in Store(self.store).versions():
            try:
                assert len(load(self.store, version).predict(self.stream.unseen[:5])) == 5
            except InputError:
                assert version not in Store(self.store).versions()
        for path in self.store.glob("data/*.arrow"):
            with suppress(FileNotFoundError):
                pa.ipc.open_file(path).read_all().validate(full=True)


def assert_only_kept_versions_have_files(folder):
    store, files = Store(folder), list((folder / "data").iterdir())
    manifests = json.dumps([store.manifest(version) for version in store.versions()])
    print(f"{len(store.versions())} versions take {sum(path.stat().st_size for path in files) >> 20} MB")
    assert not [path.name for path in files if path.name not in manifests]


@pytest.mark.timeout(PATIENCE * (ROUNDS + 2))
def test_no_fault_loses_or_repeats_a_row_or_harms_the_model(own_broker, small_disk, tmp_path):
    faults = [*FIRST, *FURTHER] * ROUNDS
    faults = random.Random(SEED).sample(faults[:ROUNDS], ROUNDS)
    with Ordeal(own_broker, (small_disk or tmp_path) / "store", tmp_path) as ordeal:
        stream, store = ordeal.stream, ordeal.store
        stream.send_some(source=3000, target=1000, labels=400)
        ordeal.start()
        source_only = stream.await_exact(store, ordeal.job)["model"]["score"]["source_only"]
        before = stream.accuracy(store)
        # Otherwise a job that lost its labels would pass.
        assert before > source_only + 5 * NOISE
        for number, fault in enumerate(faults, 1):
            if fault == "fill_disk" and not small_disk:
                continue
            getattr(ordeal, fault)()
            stream.send_some()
            stream.await_exact(store, ordeal.job)
            ordeal.open_every_snapshot()
            print(f"round {number}: {fault}, {stream.counts}, accuracy {(accuracy := stream.accuracy(store)):.4f}")
            assert accuracy > before - NOISE
        ordeal.job.process.terminate()
        assert ordeal.job.wait() == 0
    assert read_status(store)["rows"] == stream.counts
    assert_only_kept_versions_have_files(store)

    calm = tmp_path / "undisturbed"
    subprocess.run([*TLSTREAM, "run", *stream.flags(), "--store", calm, "--until-caught-up"], check=True)
    assert read_status(calm)["rows"] == stream.counts
    print(f"accuracy {stream.accuracy(store):.4f}; undisturbed {stream.accuracy(calm):.4f}")
    assert stream.accuracy(store) == pytest.approx(stream.accuracy(calm), abs=NOISE)
    if not small_disk:
        unavailable("every fault passed but the full disk, which needs `unshare -rm` to mount a small one")
