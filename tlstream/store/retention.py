"""Which versions a store keeps."""

from typing import Any

RECENT_SECONDS, RECENT_COUNT = 60, 100
PERIODS = {60: 10, 3600: 24, 86_400: 30}
"""For each length of period in seconds, how many of the latest periods keep their last version."""
RUNS = 10


def worth_keeping(versions: list[dict[str, Any]], now: float) -> set[int]:
    """The last minute's versions, and the last of each recent minute, hour, day and run. Oldest come first."""
    kept = {entry["version"] for entry in versions[-RECENT_COUNT:] if now - entry["committed_at"] < RECENT_SECONDS}
    for seconds, count in PERIODS.items():
        last_of_period = {entry["committed_at"] // seconds: entry["version"] for entry in versions}
        kept.update(list(last_of_period.values())[-count:])
    last_of_run = {entry["epoch"]: entry["version"] for entry in versions}
    return kept.union(list(last_of_run.values())[-RUNS:])
