"""The manifest: the JSON file that makes a version, and names everything in it. See docs/snapshots.md."""

from typing import Any, NotRequired, TypedDict


class PartEntry(TypedDict):
    root: str
    """The digest of the file that describes the others."""
    files: dict[str, str]
    """Each file's path, by its digest."""


class SegmentEntry(TypedDict):
    file: str
    rows: int
    bytes: int
    at: float
    """When its oldest entry was added."""


class VersionEntry(TypedDict):
    version: int
    epoch: int
    committed_at: float
    labelled: int
    score: float | None


class JobEntries(TypedDict):
    """What a job adds to a manifest. For a model saved from Python, `job` is None."""

    job: dict[str, Any] | None
    """The settings that the store is bound to."""
    waiting: dict[str, list[SegmentEntry]]
    """The segments of each log, oldest first."""
    settings: NotRequired[dict[str, Any]]
    """The inputs and other settings that the next run gets, unless it is given others."""
    abandoned: NotRequired[list[list[int]]]
    """The first and last of each range of versions that going back has left out of this one's past."""


class Manifest(JobEntries):
    format: int
    version: int
    epoch: int
    committed_at: float
    status: dict[str, Any]
    parts: dict[str, PartEntry]
    kept: list[VersionEntry]
