"""The sites' names, by their codes."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import orjson

from tlstream.errors import InputError
from tlstream.tables.kinds import site_codes

MOST_SITES = 100_000  # a commit that refits them all then writes some 140 MB
DISTINCT_ROWS = 20_000  # a smaller first batch may be one row from each of many devices


def check_sites(count: int) -> None:
    if count > MOST_SITES:
        raise InputError(
            f"the rows name {count:,} sites, and the limit is {MOST_SITES:,}; group them, or check that the site's "
            "column is not an id"
        )


class SiteNames:
    """Immutable. The names are kept as arrays of JSON, in runs that merge as they grow, so commits share most."""

    def __init__(self, runs: tuple[np.ndarray, ...] = ()) -> None:
        self.runs = runs

    @cached_property
    def by_code(self) -> dict[float, str]:
        names = [name for run in self.runs for name in orjson.loads(run.tobytes())]
        return dict(zip(site_codes(names).tolist(), names, strict=True)) if names else {}

    @cached_property
    def _known(self) -> set[str]:
        return {name for run in self.runs for name in orjson.loads(run.tobytes())}

    def including(self, names: Iterable[str | None]) -> "SiteNames":
        if not (new := sorted({str(name) for name in names if name is not None} - self._known)):
            return self
        check_sites(len(self._known) + len(new))
        runs = list(self.runs)
        while runs and len(runs[-1]) < 2 * len(orjson.dumps(new)):
            new = orjson.loads(runs.pop().tobytes()) + new
        return SiteNames((*runs, np.frombuffer(orjson.dumps(new), np.uint8)))


def check_distinct(names: list[str | None]) -> None:
    """Refuse a first batch of target rows in which no two share a site."""
    if len(names) >= DISTINCT_ROWS and len(set(names)) == len(names):
        raise InputError(
            f"the site has a different value in each of {len(names):,} rows, like an id; "
            "name the column of the place that rows share"
        )
