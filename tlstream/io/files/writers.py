"""Whether a program on this machine is still writing a file."""

import fcntl
import os
import signal
import sys
import time

_IDLE_SECONDS = 600
"""After this long a file counts as finished. A network file system may never grant a lease."""


def is_being_written(path: str) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere, there is no telling."""
    if sys.platform != "linux" or time.time() - os.path.getmtime(path) > _IDLE_SECONDS:
        return False
    with open(path, "rb") as file:  # Closing it gives the lease up.
        try:
            # A writer that comes meanwhile is announced by a signal. The usual one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
