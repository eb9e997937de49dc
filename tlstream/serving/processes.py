"""The server's processes: the workers that share its port, and a learner beside them. None outlives the server."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from joblib import cpu_count
from starlette.applications import Starlette
from uvicorn.supervisors import Multiprocess

from tlstream.serving.metrics import SHARED_FOLDER
from tlstream.serving.server import DRAIN_SECONDS, create_app, web_server
from tlstream.serving.service import Settings

RESTART_SECONDS = 2
"""A learner that fails at once must not spin."""
MOST_THREADS = 4
"""A third of a large request holds the interpreter's lock, and more threads would only wait for it."""

log = logging.getLogger("tlstream.serving")


def run_server(settings: Settings, listener: socket.socket, workers: int) -> None:
    """Serve until a signal comes. With several workers, this process only replaces those that die."""
    threads = max(1, min(MOST_THREADS, cpu_count() // workers))
    server = web_server(partial(_worker_app, replace(settings, threads=threads)), workers)
    if workers == 1:
        server.run([listener])
        return
    with tempfile.TemporaryDirectory(prefix="tlstream-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        Multiprocess(server.config, sockets=[listener]).run()


def _worker_app(settings: Settings) -> Starlette:
    _set_up_process()
    app = create_app(settings)
    # A full collection would search all that the libraries have loaded, while a request waits.
    gc.freeze()
    return app


def _set_up_process() -> None:
    """Log as the server does and, in a child, end when the parent does, even if that is killed."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%F %T")
    if parent := multiprocessing.parent_process():

        def follow() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=follow, name="parent", daemon=True).start()


@contextmanager
def beside(work: Callable[[threading.Event], None], name: str) -> Iterator[None]:
    """Keep `work` running in a process of its own, where it takes no time from requests, until the block ends.

    `work` is given an event, and must return once that is set.
    """
    ended = threading.Event()

    def keep() -> None:
        while not ended.is_set():
            child = multiprocessing.get_context("spawn").Process(target=_work_until_stopped, args=(work,), name=name)
            child.start()
            while child.is_alive() and not ended.wait(0.2):
                pass
            child.terminate()
            child.join(DRAIN_SECONDS)
            child.kill()
            if not ended.wait(RESTART_SECONDS):
                log.warning("%s ended with status %s, and is started again", name, child.exitcode)

    keeper = threading.Thread(target=keep, name=name)
    keeper.start()
    try:
        yield
    finally:
        ended.set()
        keeper.join()


def _work_until_stopped(work: Callable[[threading.Event], None]) -> None:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    _set_up_process()
    work(stop)
