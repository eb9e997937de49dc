"""What a shard is told to read, and what it reports back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.io.blocks import Input, Reject, Span
from tlstream.store.parts import Part

Role = Literal["source", "target", "labels"]
Rows = tuple[Any, np.ndarray]
"""Encoded features and their labels."""


def stacked(pieces: list[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    X, y = zip(*pieces, strict=True)
    return sparse.vstack(X, "csr") if sparse.issparse(X[0]) else np.concatenate(X), np.concatenate(y)


@dataclass
class Feed:
    """An input in a role. A file with a domain column can be two feeds."""

    role: Role
    input: Input
    origin: str
    """The short name of the URI that led to the input."""
    live: bool
    mark: Any = None
    name: str = ""
    """The input's short name, which no other input of the store has. Default ids start with it."""
    source: str | None = None
    """The source that its rows join, or None where the domain column decides."""
    shared: bool = False
    """Whether a target feed reads this input too, and so accounts for its unreadable records."""
    edition: int = 0
    edited: int | None = None
    """For a file of labels: what its labels are filed under, and what an earlier edition's were."""

    @property
    def key(self) -> str:
        return f"{self.role} {self.input.name}"

    @property
    def columns(self) -> list[str] | None:
        """None where each record names its own."""
        return getattr(self.input, "columns", None)


@dataclass
class Receipt:
    """The fate of every record in one block."""

    feed: str
    split: str
    span: Span
    rows: int
    late: int
    """Late labels among a target's records."""
    reasons: Counter[str]
    rejects: list[Reject]
    """The last few of those that `reasons` counts."""
    missing: dict[str, int]
    new_classes: set[Any]
    epoch: int | None = None


@dataclass
class Arrival:
    """One block of the target or of late labels."""

    rows: pa.Table | None = None
    carried: pa.Table | None = None
    """The labels of the rows that came with one, in their order."""
    late: pa.Table | None = None
    filed: bool = False
    """Whether `late` is from a file of labels."""
    sites: set[str] = field(default_factory=set)


@dataclass
class Report:
    """Accepted whole or not at all: the receipts cover just the rows in `arrivals` and those new to `summaries`."""

    receipts: list[Receipt] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    summaries: Part | None = None
    order: tuple[int, int] = (-1, 0)
    """The feed and position at which the report starts."""
    read: int = 0
    lag: dict[str, int] = field(default_factory=dict)
    trouble: str | None = None
    finished: bool = False
