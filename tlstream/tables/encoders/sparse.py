"""Sparse rows: a list column `indices` beside a list column `values`, which is also how LIBSVM text is read."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tlstream.tables import values
from tlstream.tables.encoders.lists import number_lists
from tlstream.tables.limits import MAX_MAGNITUDE, MAX_SPARSE_INDICES

PAIR = ("indices", "values")
LIBSVM_COLUMNS = ["label", *PAIR]

_KNOWN_PER_BUCKET, _BUCKETS = 8, (8, 4096)
"""Indices that the sample lacked are rare, so few columns hold them: one for so many known, within these bounds."""


def entries(indices: values.Column, numbers: values.Column) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's count of entries, their indices and values end to end, and the bad rows, which keep no entry."""
    (counts, index), (lengths, data) = number_lists(indices), number_lists(numbers)
    bad = (counts != lengths) | (counts < 0)
    if bad.any():
        index, data = index[np.repeat(~bad, counts.clip(0))], data[np.repeat(~bad, lengths.clip(0))]
        counts = np.where(bad, 0, counts)
    usable = (index >= 0) & (index < 2**53) & (index == np.floor(index)) & (np.abs(data) <= MAX_MAGNITUDE)
    if not usable.all():
        rows = np.repeat(np.arange(len(counts)), counts)
        bad[rows[~usable]] = True
        index, data, counts = index[~bad[rows]], data[~bad[rows]], np.where(bad, 0, counts)
    return counts, index.astype(np.int64), data, bad


class Sparse:
    """One column for each index that the sample held, and some that all other indices hash into.

    Rows that are mostly filled are an ordinary table in sparse clothes. They come out dense, so that they can be
    centred, and an index that the sample lacked is then an extra column, which changes nothing.
    """

    fault = "does not pair whole numbers from 0 with finite 'values'"

    def __init__(self, names: list[str], indices: list[pa.Array], numbers: list[pa.Array]) -> None:
        counts, index, _, _ = map(np.concatenate, zip(*map(entries, indices, numbers), strict=True))
        seen, uses = np.unique(index, return_counts=True)
        usual = np.sort(np.argsort(-uses, kind="stable")[:MAX_SPARSE_INDICES])
        self.names = names
        self.known = seen[usual]
        self.dense = bool(len(index) > 0.5 * len(counts) * len(seen))
        self.hashed = 0 if self.dense else int(np.clip(len(usual) // _KNOWN_PER_BUCKET, *_BUCKETS))

    @property
    def features(self) -> list[str]:
        others = (f"other indices {number + 1}" for number in range(self.hashed))
        return [*(f"index {index}" for index in self.known.tolist()), *others]

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.known)

    def encode(self, indices: values.Column, numbers: values.Column) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The rows, and a mask of the bad ones."""
        counts, index, data, bad = entries(indices, numbers)
        places = pc.index_in(index, self._known).fill_null(-1).to_numpy().copy()
        unseen = places < 0
        places[unseen] = len(self.known) + index[unseen] % max(self.hashed, 1)
        shape = (len(counts), len(self.known) + max(self.hashed, 1))
        X = sparse.csr_matrix((data.copy(), places, np.append(0, counts.cumsum())), shape=shape)
        X.sum_duplicates()
        return X if self.hashed else X[:, :-1], bad

    def describe(self, X: np.ndarray | sparse.csr_matrix) -> dict[str, pa.Array]:
        rows = sparse.csr_matrix(X[:, : len(self.known)])
        offsets = pa.array(rows.indptr, pa.int32())
        lists = (pa.ListArray.from_arrays(offsets, part) for part in (self.known[rows.indices], rows.data))
        return dict(zip(self.names, lists, strict=True))
