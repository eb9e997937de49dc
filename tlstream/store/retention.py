"""Which versions a store keeps, and how much of their waiting rows."""

from collections import Counter

from tlstream.store.manifest import SegmentEntry, VersionEntry

RECENT_SECONDS, RECENT_COUNT = 60, 100
"""Versions this young stay, up to this many, since a reader may be in the middle of one."""
PERIODS = {60: 10, 3600: 24, 86_400: 30}
"""For each length of period in seconds, how many of the latest periods keep their last version."""
RUNS = 10
"""The last version of so many runs stays, as a place to go back to."""


def worth_keeping(versions: list[VersionEntry], now: float) -> set[int]:
    """The last minute's versions, and the last of each recent minute, hour, day and run. Oldest come first."""
    kept = {entry["version"] for entry in versions[-RECENT_COUNT:] if now - entry["committed_at"] < RECENT_SECONDS}
    for seconds, count in PERIODS.items():
        last_of_period = {entry["committed_at"] // seconds: entry["version"] for entry in versions}
        kept.update(list(last_of_period.values())[-count:])
    last_of_run = {entry["epoch"]: entry["version"] for entry in versions}
    return kept.union(list(last_of_run.values())[-RUNS:])


def waiting_files_to_keep(versions: list[dict[str, list[SegmentEntry]]], spare_bytes: float) -> set[str]:
    """The segments to keep of some versions' logs, the most important version first.

    The latest version and its forerunner, which readers may be in the middle of, keep everything. The others share
    `spare_bytes` for each log: on a fast stream each has rows of its own, and all of them would fill the disk.
    """
    kept = {segment["file"] for logs in versions[:2] for log in logs.values() for segment in log}
    spent: Counter[str] = Counter()
    for logs in versions[2:]:
        for name, log in logs.items():
            for segment in reversed(log):
                if segment["file"] not in kept and spent[name] + segment["bytes"] <= spare_bytes:
                    kept.add(segment["file"])
                    spent[name] += segment["bytes"]
    return kept
