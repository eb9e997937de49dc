"""A sign of life from a store's first job, which claims the store only once it has checked its inputs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import orjson

from tlstream.errors import InputError
from tlstream.runtime.committing.heartbeat import beat_period
from tlstream.store.backends import Folder
from tlstream.store.store import STARTING, Store


@contextmanager
def announced(store: Store) -> Iterator[None]:
    """A job that ends over a mistake in its input or settings leaves nothing behind. One that dies leaves this."""
    if store.versions():
        yield
        return
    files, ended = store.files, threading.Event()
    made = (
        [path for path in (files.root, *files.root.parents) if not path.exists()] if isinstance(files, Folder) else []
    )
    period = beat_period(store)

    def say(state: str, message: str | None = None) -> None:
        beat = {"state": state, "heartbeat_at": time.time(), "message": message, "period": period}
        # If the store cannot be written, the claim says so.
        with suppress(OSError):
            files.write(STARTING, orjson.dumps(beat))

    def beat() -> None:
        say("starting")
        while not ended.wait(period):
            say("starting")

    thread, died = threading.Thread(target=beat, name="starting", daemon=True), False
    thread.start()
    try:
        yield
    except Exception as error:
        died = not isinstance(error, InputError)
        raise
    finally:
        ended.set()
        thread.join()
        if died:
            say("dead", "it ended with an error")
        else:
            with suppress(OSError):
                files.delete(STARTING)
                for folder in made:
                    folder.rmdir()
