"""From a Python caller's table or array to encoded rows, with their site and the incumbent's scores as columns."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from tlstream.errors import InputError
from tlstream.kernels.nystroem import dense
from tlstream.kernels.scaling import bounded
from tlstream.methods.inputs import is_float_matrix, one_line_errors
from tlstream.tables.frames import flattened, is_table, to_arrow
from tlstream.tables.kinds import INCUMBENT, NUMBER, SITE, site_codes
from tlstream.tables.names import resolve
from tlstream.tables.schema import Schema
from tlstream.transfer.facts import with_column


def is_model(incumbent: Any) -> bool:
    return hasattr(incumbent, "predict") or hasattr(incumbent, "predict_proba")


def named_columns(given: Any) -> list[Any]:
    """The columns that a `site` or an `incumbent` names."""
    return [] if given is None or is_model(given) else [given] if isinstance(given, str | Integral) else list(given)


def incumbent_scores(model: Any, X: Any, classify: bool) -> np.ndarray:
    """A fitted model's answers, in the form of an incumbent's columns."""
    if classify and not hasattr(model, "predict_proba"):
        raise InputError(f"the incumbent, a {type(model).__name__}, has no predict_proba; give one that has")
    scores = np.asarray(model.predict_proba(X) if classify else model.predict(X), float)
    scores = scores.reshape(len(scores), -1)
    return scores[:, 1:] if classify and scores.shape[1] == 2 else scores


class RowEncoder:
    """With a `schema`, an array is taken to be encoded already. Without, its columns are known by their position.

    `width` is None until rows have been seen. `domains` are the target's `sample_domain` values so far; once there
    are several, each is a site.
    """

    def __init__(self, schema: Schema | None, site: Any = None, incumbent: Any = None) -> None:
        self.schema, self.width = schema, len(schema.kinds) if schema else None
        self.site, self.incumbent = ([] if schema else named_columns(given) for given in (site, incumbent))
        self.domains: list[int] = []
        if not all(isinstance(place, Integral) for place in (*self.site, *self.incumbent)):
            raise InputError("an array's columns have no names; give site and incumbent by position, or pass a table")

    def kinds(self, scores: int) -> np.ndarray | None:
        """Of the encoded columns, followed by so many of a fitted incumbent's."""
        if not (self.schema or self.site or self.incumbent or scores):
            return None
        kinds = self.schema.kinds.copy() if self.schema else np.full(self.width or 0, NUMBER, np.int8)
        kinds[self.site], kinds[self.incumbent] = SITE, INCUMBENT
        return np.append(kinds, np.full(scores, INCUMBENT, np.int8))

    @property
    def by_domain(self) -> bool:
        return len(self.domains) > 1

    @property
    def has_site(self) -> bool:
        return bool(self.site or (self.schema and self.schema.roles.site))

    def encode(self, X: Any, owner: str) -> Any:
        """Float rows, dense or CSR."""
        if is_table(X) and self.schema:
            return bounded(self.schema.transform(X))
        if is_table(X):
            X = np.column_stack([column.to_numpy() for column in to_arrow(X).columns])
        if self.site or self.incumbent:
            X = self._with_site_codes(X)
        if not is_float_matrix(X):
            with one_line_errors():
                X = check_array(X, accept_sparse="csr", dtype=(np.float64, np.float32), ensure_all_finite=False)
        if self.width is not None and X.shape[1] != self.width:
            advice = "; pass a table with the columns that it was fitted on" if self.schema else ""
            raise InputError(
                f"X has {X.shape[1]} features, but {owner} is expecting {self.width} features as input{advice}"
            )
        X = sparse.csr_matrix(X) if sparse.issparse(X) else X
        values = X.data if sparse.issparse(X) else X
        if np.isinf(values).any() if self.schema else not np.isfinite(values).all():
            self._check_gaps(sparse.coo_array(X))
        return bounded(X)

    def _check_gaps(self, entries: Any) -> None:
        allowed = np.isnan(entries.data) & (bool(self.schema) | np.isin(entries.col, self._places(entries.shape[1])))
        for at in np.flatnonzero(~np.isfinite(entries.data) & ~allowed)[:1]:
            raise InputError(
                f"X holds {entries.data[at]} in row {entries.row[at]}, column {entries.col[at]}; fill in NaN and inf, "
                "or pass a table, which may have gaps"
            )

    def _places(self, width: int) -> list[int]:
        places = [*self.site, *self.incumbent]
        if any(not -width <= place < width for place in places) or len({place % width for place in places}) < len(
            places
        ):
            raise InputError(f"site and incumbent name the columns {places} of {width}; give different ones that exist")
        return [place % width for place in places]

    def _with_site_codes(self, X: Any) -> Any:
        if not is_float_matrix(X):
            with one_line_errors():
                X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        for site in self._places(X.shape[1])[: len(self.site)]:
            codes = site_codes(self.site_names(X))
            if sparse.issparse(X):
                return sparse.hstack([with_column(X[:, :site], codes), X[:, site + 1 :]], "csr", dtype=float)
            X = X.astype(float if X.dtype.kind in "biuf" else object)
            X[:, site] = codes
        return X

    def site_names(self, X: Any) -> list[str | None]:
        """The site of each row as it was given, or nothing if the rows do not say."""
        if self.schema and self.schema.roles.site and is_table(X):
            table = flattened(to_arrow(X))
            name = resolve(self.schema.roles.site, table.column_names)
            values = table[name].to_pylist() if name else []
        elif self.site:
            X = np.column_stack([column.to_numpy() for column in to_arrow(X).columns]) if is_table(X) else X
            values = (dense(X.tocsr()[:, self.site]) if sparse.issparse(X) else np.asarray(X)[:, self.site])[
                :, 0
            ].tolist()
        else:
            return []
        whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
        return [None if value is None or value != value else str(value) for value in whole]
