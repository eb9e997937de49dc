"""The order in which a job reads its feeds, and what a shard is told at each step of it."""

from dataclasses import dataclass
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


def phases(feeds: list[Feed], live: bool) -> list[Phase]:
    """Labels go before the target: being small they can all wait, while a long backlog of rows could be evicted."""

    def those(role: str, *topic: bool) -> list[Feed]:
        return [feed for feed in feeds if feed.role == role and feed.live in topic]

    topics = [feed for feed in feeds if feed.live]
    every = [
        Phase("source", those("source", False, True)),
        Phase("labels", those("labels", False), in_order=True),
        Phase("labels", those("labels", True)),
        Phase("target", those("target", False), in_order=True),
        Phase("live", topics, follow=True) if live else Phase("target", those("target", True)),
    ]
    return [phase for phase in every if phase.feeds]
