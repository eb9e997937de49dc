"""Kernel functions, and their sums over rows."""

from typing import Any

import numpy as np
from scipy import sparse

from tlstream.errors import InputError
from tlstream.kernels.lanes import LANES, aligned_matrix, padded
from tlstream.kernels.panels import NO_PANELS, Parts, kept_panels
from tlstream.kernels.rows import Rows, as_matrix, middle
from tlstream.kernels.threads import as_team
from tlstream.kernels.tiles import LAPLACIAN, POLYNOMIAL, RBF, Formula, accumulate

KINDS = {"rbf": RBF, "linear": POLYNOMIAL, "poly": POLYNOMIAL, "laplacian": LAPLACIAN}
# A thread is worth calling on for this many kernel values.
THREAD_WORK = 100_000
# Beyond this many values, and basis rows for each output, the linear kernel is quicker if those rows are summed first.
COLLAPSE_WORK, COLLAPSE_ROWS = 2_000_000, 4
_NO_COEF = (np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))


def spread_over(outputs: np.ndarray, weights: np.ndarray) -> Parts:
    """Coefficients for `Kernel.sums` by which row j adds `weights[j]` times its kernel to output `outputs[j]`."""
    return np.arange(len(weights) + 1), outputs.astype(np.int32), weights.astype(np.float32)


def weighted_rows(basis: Rows, used: np.ndarray, coef: Parts, outputs: int) -> sparse.csr_array:
    """Σj coef[j, o] · basis[used[j]] for each output o."""
    weights = sparse.csr_array(coef[::-1], shape=(len(used), outputs))
    return weights.T @ basis.take(used).matrix(np.zeros(basis.width))


class Kernel:
    """exp(−γ‖a − b‖²) ("rbf"), exp(−γ‖a − b‖₁) ("laplacian"), a·b ("linear") or (γ a·b + coef0)^degree ("poly").

    Rows may be dense or sparse. Arithmetic is in float32.

    Parameters
    ----------
    name : {"rbf", "laplacian", "linear", "poly"}, default="rbf"
    gamma : float, default=1
    degree : int, default=3
    coef0 : float, default=0

    Examples
    --------
    >>> Kernel("rbf", gamma=0.5).gram([[1e9], [1e9 + 1]]).round(3)
    array([[1.   , 0.607],
           [0.607, 1.   ]], dtype=float32)
    """

    def __init__(self, name: str = "rbf", gamma: float = 1.0, degree: int = 3, coef0: float = 0.0) -> None:
        if name not in KINDS:
            raise InputError(f"there is no kernel {name!r}; choose one of {', '.join(KINDS)}")
        self.name, self.gamma, self.degree, self.coef0 = name, float(gamma), int(degree), float(coef0)

    def gram(self, A: Any, B: Any = None) -> np.ndarray:
        """K(A, B), or K(A, A), as float32."""
        left, right = self._rows(A, B)
        return np.ascontiguousarray(
            self.values(right, np.arange(len(right)), left, np.arange(len(left)))[:, : len(right)]
        )

    def expand(self, A: Any, B: Any, coef: Any) -> np.ndarray:
        """K(A, B) @ coef, without the matrix."""
        basis, queries = self._rows(B, A)
        coef = np.asarray(coef, np.float64)
        if len(coef) != len(basis):
            raise InputError(f"{len(coef)} coefficients were given for {len(basis)} rows; give one for each row")
        table = coef[:, None] if coef.ndim == 1 else coef
        used = np.flatnonzero(table.any(axis=1))
        weights = Rows.of(table[used], np.zeros(table.shape[1]))
        out = self.sums(queries, np.arange(len(queries)), basis, used, weights.parts, weights.width)
        return out[:, : len(queries)].T.astype(np.float64).reshape(len(queries), *coef.shape[1:])

    def origin(self, X: Any) -> np.ndarray:
        """A point among the rows to measure from, or zero for the kernels that a shift would change."""
        return np.zeros(X.shape[1]) if KINDS[self.name] == POLYNOMIAL else middle(X)

    def values(self, queries: Rows, asked: np.ndarray, basis: Rows, used: np.ndarray, threads: int = 1) -> np.ndarray:
        """out[j, i] = k(queries[asked[i]], basis[used[j]]), with spare columns up to a whole panel."""
        return self.sums(queries, asked, basis, used, _NO_COEF, len(used), threads)

    def sums(
        self,
        queries: Rows,
        asked: np.ndarray,
        basis: Rows,
        used: np.ndarray,
        coef: Parts,
        outputs: int,
        threads: int = 1,
        kept: np.ndarray = NO_PANELS,
    ) -> np.ndarray:
        """out[o, i] = Σj coef[j, o] · k(queries[asked[i]], basis[used[j]]), with spare columns up to a whole panel.

        Calls that ask about the same rows can share `kept`, from `kept_panels`, so that only the first lays them out.
        """
        if self.name == "linear" and len(coef[0]) > COLLAPSE_ROWS * outputs and len(asked) * len(used) > COLLAPSE_WORK:
            planes = Rows.of(weighted_rows(basis, used, coef, outputs), np.zeros(basis.width))
            return self.values(queries, asked, planes, np.arange(outputs))
        out = aligned_matrix(outputs, padded(len(asked)))
        arguments = (self._formula(), basis.width, queries.parts, kept, asked, basis.parts, used, coef, out)
        as_team(accumulate, arguments, threads if len(asked) * len(used) > threads * THREAD_WORK else 1)
        return out

    def pack(self, rows: Rows, chosen: np.ndarray | None = None) -> np.ndarray:
        """The filled `kept_panels` of the chosen rows, or of all."""
        chosen = np.arange(len(rows)) if chosen is None else chosen
        kept = kept_panels(len(chosen), rows.width)
        self.sums(rows, chosen, rows, chosen[:0], _NO_COEF, 0, kept=kept)
        return kept

    def values_of_packed(self, packed: np.ndarray, few: Rows) -> np.ndarray:
        """K(few, packed rows), with spare columns. So few rows, as queries, would leave most of a panel empty."""
        lanes = np.empty(len(packed) * LANES, np.int64)  # never read, since the panels are filled
        return self.sums(few, lanes, few, np.arange(len(few)), _NO_COEF, len(few), kept=packed)

    def _formula(self) -> Formula:
        return (
            (POLYNOMIAL, 1.0, 0.0, 1)
            if self.name == "linear"
            else (KINDS[self.name], self.gamma, self.coef0, self.degree)
        )

    def _rows(self, first: Any, second: Any) -> tuple[Rows, Rows]:
        first = as_matrix(first)
        second = first if second is None else as_matrix(second)
        if first.ndim != 2 or first.shape[1:] != second.shape[1:]:
            raise InputError(
                f"a kernel needs two tables of equal width, but the shapes are {first.shape} and {second.shape}"
            )
        origin = self.origin(first)
        rows = Rows.of(first, origin)
        return rows, rows if second is first else Rows.of(second, origin)
