"""The order in which a job reads its feeds, and what a shard is told at each step of it."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from tlstream.io.blocks import Progress
from tlstream.runtime.planning.settings import Job
from tlstream.runtime.workers.reports import Feed
from tlstream.store.parts import Part
from tlstream.tables.schema import Schema


@dataclass
class Phase:
    name: str
    feeds: list[Feed]
    in_order: bool = False
    """Whether rows must reach the learner in the order of the files, for the same model with any timing."""
    follow: bool = False

    def size(self) -> int | None:
        sizes = [feed.input.size(feed.mark) for feed in self.feeds]
        return None if self.follow or None in sizes else sum(filter(None, sizes))


@dataclass
class Orders:
    """A shard's share of a phase, and how things stood at its last accepted report."""

    job: Job
    schema: Schema
    phase: Phase
    lane: int
    lanes: int
    progress: dict[str, Progress]
    classes: set[Any]
    seeds: Part | None
    summaries: Part | None


def is_live(job: Job, feeds: list[Feed]) -> bool:
    """Whether the job follows its topics until it is stopped."""
    return any(feed.live for feed in feeds) and not job.until_caught_up


def phases(feeds: list[Feed], *, live: bool, has_rows: bool) -> list[Phase]:
    """Rows go before their labels, since an id names the latest row sent under it.

    Labels in a topic have timestamps to tell their rows by, so they go before rows in a topic, or a new job's files:
    being small they can all wait, while a long backlog of rows could be evicted.
    """

    def those(role: str, *topic: bool) -> list[Feed]:
        return [feed for feed in feeds if feed.role == role and feed.live in topic]

    files = _file_phases(those("target", False), those("labels", False))
    label_topics = [Phase("labels", those("labels", True))]
    topics = [feed for feed in feeds if feed.live]
    every = [
        Phase("source", those("source", False, True)),
        *(files + label_topics if has_rows else label_topics + files),
        Phase("live", topics, follow=True) if live else Phase("target", those("target", True)),
    ]
    return [phase for phase in every if phase.feeds]


def _file_phases(targets: list[Feed], labels: list[Feed]) -> list[Phase]:
    """Each kind of file keeps its order. labels-7.csv comes straight after day-7.csv, whose ids day 8 may reuse."""
    numbers = [_numbers(feed) for feed in targets]
    uses = Counter(numbers)
    places = {number: place for place, number in enumerate(numbers) if number and uses[number] == 1}
    turns, place = [(float(place), feed) for place, feed in enumerate(targets)], 0
    for feed in labels:
        place = max(place, places.get(_numbers(feed), len(targets)))
        turns.append((place + 0.5, feed))
    ordered = (feed for _, feed in sorted(turns, key=lambda turn: turn[0]))
    # An edited file of labels is compared as a whole, in a phase of its own.
    runs = groupby(ordered, lambda feed: (feed.role, feed.edited is not None and feed.key))
    return [Phase(role, list(run), in_order=True) for (role, _), run in runs]


def _numbers(feed: Feed) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", feed.input.label.rpartition(".")[0])))
