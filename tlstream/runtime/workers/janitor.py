"""Clears up after a private Ray, even if its driver is killed: Ray's agents would linger, and its folder stay."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def tended_folder() -> Iterator[tuple[str, Callable[[], None]]]:
    """A scratch folder, and a call that hands over the processes started since. All go when this process does."""
    # Ray puts sockets in its folder, and their paths must be short.
    folder = tempfile.mkdtemp(prefix="tlstream-", dir="/tmp")
    command = [sys.executable, "-P", __file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, start_new_session=True) as janitor:
        before = set(psutil.Process().children(recursive=True))

        def hand_over() -> None:
            started = set(psutil.Process().children(recursive=True)) - before
            print(*(process.pid for process in started), file=janitor.stdin, flush=True)

        yield folder, hand_over


def _tend(folder: str) -> None:
    """Standard input ends when the driver does. A psutil.Process never signals a later owner of its number."""
    processes = []
    for line in sys.stdin:
        for number in line.split():
            with suppress(psutil.Error):
                processes.append(psutil.Process(int(number)))
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _tend(sys.argv[1])
