"""`LANES` query rows, scattered into a panel: one line of `LANES` values for each feature.

Line 0 is all zeros, and stands for the features that have no line. Narrow rows get line f + 1 for feature f, in every
panel. Wide ones get lines only for the features that the panel's own rows use.
"""

from typing import Any

import numpy as np
from numba import uint32, uint64

from tlstream.kernels.compiled import inlined, internal
from tlstream.kernels.lanes import AHEAD, LANES, LINE_FLOATS, aligned, aligned_matrix, prefetch, spread, store

# Lines that are a power of two apart would compete for the same few sets of the cache.
PITCH = LANES + LINE_FLOATS
# Up to this many features, zeroing a line for each costs less than finding out which are used.
NARROW = 256

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A CSR matrix: where each row starts, and the column and value of each entry."""
Panel = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The cells, where each feature's line starts in them, and each line's feature."""
NO_PANELS = np.empty((0, 0), np.float32)
# The spare cell after line 0 says whether a kept panel has been filled.
FILLED = LANES


def kept_panels(rows: int, width: int) -> np.ndarray:
    """Room for the panels of rows that several passes will read. Each has a last line for the rows' norms."""
    panels = aligned_matrix(-(-rows // LANES), (width + 2) * PITCH)
    panels[:, FILLED] = 0
    return panels


def kept_norms(panels: np.ndarray) -> np.ndarray:
    return panels[:, -PITCH : LANES - PITCH]


@internal
def scratch_panel(rows: Parts, asked: np.ndarray, width: int, fixed: bool) -> Panel:
    """A panel that is large enough for any `LANES` consecutive rows of `asked`. `fixed` gives every feature a line."""
    most, entries = width if fixed else 0, 0
    for i in range(0 if fixed else len(asked)):
        entries = (entries if i % LANES else 0) + rows[0][asked[i] + 1] - rows[0][asked[i]]
        most = max(most, entries)
    lines, line_at = min(most, width) + 1, np.zeros(width, np.uint32)
    for feature in range(width if fixed else 0):
        line_at[feature] = (feature + 1) * PITCH
    return aligned(lines * PITCH if len(asked) else 0), line_at, np.zeros(lines, np.uint32)


@inlined
def norm_term(manhattan: bool, value: Any) -> Any:
    return abs(value) if manhattan else value * value


@inlined
def prefetch_row(rows: Parts, row: int) -> None:
    """Ask for the first two cache lines of a row's columns and values. The processor follows a longer row by itself."""
    start = rows[0][row]
    for at in (start, start + LINE_FLOATS):
        prefetch(rows[1], at)
        prefetch(rows[2], at)


@inlined
def scatter(manhattan: bool, rows: Parts, chosen: np.ndarray, panel: Panel, fixed: bool, norms: np.ndarray) -> int:
    """Fill the panel with the chosen rows, and `norms` with their L1 or squared L2 norms. Returns the lines in use."""
    starts, columns, values = rows
    cells, line_at, features = panel
    lines = len(line_at) + 1 if fixed else 1
    for line in range(lines):
        store(cells, line * PITCH, spread(0))
    store(norms, 0, spread(0))
    for lane in range(uint64(len(chosen))):
        row, norm = uint64(chosen[lane]), 0.0
        prefetch_row(rows, chosen[np.minimum(np.int64(lane) + AHEAD, len(chosen) - 1)])
        for entry in range(uint64(starts[row]), uint64(starts[row + uint64(1)])):
            feature = uint32(columns[entry])
            if line_at[feature] == 0:
                line_at[feature], features[lines] = lines * PITCH, feature
                store(cells, lines * PITCH, spread(0))
                lines += 1
            cells[line_at[feature] + lane] = values[entry]
            norm += norm_term(manhattan, values[entry])
        norms[lane] = norm
    return lines
