"""Whether a program on this machine is still writing a file."""

import os
import time

import psutil

_CLOCK_SLACK = 1.0
"""Seconds by which a file's time of writing may lag the clock."""


class _Writers:
    """Looking through every process is slow, so one look serves all the files that were at rest before it."""

    def __init__(self) -> None:
        self.looked_at = 0.0
        self.paths: set[str] = set()

    def hold(self, path: str) -> bool:
        path = os.path.realpath(path)
        if path in self.paths or os.path.getmtime(path) > self.looked_at - _CLOCK_SLACK:
            self.looked_at = time.time()
            files = (
                file for process in psutil.process_iter(["open_files"]) for file in process.info["open_files"] or ()
            )
            # Only Linux tells the mode.
            self.paths = {file.path for file in files if getattr(file, "mode", "r") != "r"}
        return path in self.paths


is_being_written = _Writers().hold
