"""A row of numbers for each site, kept so that a commit writes only the sites that changed."""

import numpy as np

MERGE_AT = 8  # the recent rows join the settled ones when they are this small a fraction of them


class SiteTable:
    """Immutable. Rows that changed lately lie beside the settled ones, and hide them. Codes are sorted.

    >>> table = SiteTable(1).updated(np.array([3.0, 7.0]), np.array([[1.0], [2.0]]))
    >>> table.get(np.array([7.0, 5.0, np.nan])).ravel().tolist()
    [2.0, 0.0, 0.0]
    """

    def __init__(self, width: int) -> None:
        self.settled = self.recent = (np.empty(0), np.empty((0, width)))

    @property
    def codes(self) -> np.ndarray:
        return np.union1d(self.settled[0], self.recent[0])

    def get(self, codes: np.ndarray) -> np.ndarray:
        """The rows of these sites, and zeros for an unknown one."""
        rows = np.zeros((len(codes), self.settled[1].shape[1]))
        for known, values in (self.settled, self.recent):
            if len(known):
                places = np.minimum(known.searchsorted(codes), len(known) - 1)
                found = known[places] == codes
                rows[found] = values[places[found]]
        return rows

    def updated(self, codes: np.ndarray, rows: np.ndarray) -> "SiteTable":
        """A table in which these distinct sites have these rows."""
        table = SiteTable(rows.shape[1])
        recent = _merged((codes, rows), self.recent)
        if len(recent[0]) * MERGE_AT > len(self.settled[0]):
            table.settled = _merged(recent, self.settled)
        else:
            table.settled, table.recent = self.settled, recent
        return table


def _merged(new: tuple[np.ndarray, np.ndarray], old: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    codes, first = np.unique(np.concatenate([new[0], old[0]]), return_index=True)
    return codes, np.vstack([new[1], old[1]])[first]
