"""From a job's URIs to its feeds."""

import os

from tlstream.errors import InputError
from tlstream.io.blocks import Input
from tlstream.io.files.open import open_files
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.workers.reports import Feed, Role


def open_feeds(job: Job) -> list[Feed]:
    """An input that two URIs of one role both name is read once."""
    uris: dict[Role, list[str]] = {"source": job.source, "target": job.target, "labels": job.labels}
    if job.domain:
        uris |= {"source": job.source or job.target, "target": job.target or job.source}
    feeds: dict[str, Feed] = {}
    for role, given in uris.items():
        for uri, origin in zip(given, _short_names(given), strict=True):
            live = uri.startswith("kafka://")
            for found in _open(uri, job, live):
                feed = Feed(role, found, origin, live)
                if feeds.setdefault(feed.key, feed) is not feed and live:
                    raise InputError(f"--{role} names the topic {found.label} twice; offsets are kept by topic name")
    for feed in feeds.values():
        feed.shared = feed.role == "source" and f"target {feed.input.name}" in feeds
    return list(feeds.values())


def _open(uri: str, job: Job, live: bool) -> list[Input]:
    if not live:
        return [*open_files(uri, job.read)]
    from tlstream.io.kafka.topic import open_topic

    return [open_topic(uri, job.kafka)]


def _short_names(uris: list[str]) -> list[str]:
    """The last step of each path, or as many steps as it takes to tell them apart.

    >>> _short_names(["data/2025/rows.csv", "data/2026/rows.csv", "kafka://broker:9092/live"])
    ['2025/rows.csv', '2026/rows.csv', 'live']
    """
    paths = [tuple((uri if "://" in uri else os.path.abspath(uri)).rstrip("/").split("/")) for uri in uris]

    def shortest(path: tuple[str, ...]) -> str:
        steps = 1
        while any(other != path and other[-steps:] == path[-steps:] for other in paths):
            steps += 1
        return "/".join(path[-steps:])

    return [shortest(path) for path in paths]
