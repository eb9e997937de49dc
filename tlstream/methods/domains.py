"""The `sample_domain` argument, as in skada: 0 and up name sources, and any negative number is the target."""

import numpy as np
from numpy.typing import ArrayLike

from tlstream.errors import InputError

TARGET = -1


def check_domains(sample_domain: ArrayLike | None, rows: int) -> np.ndarray:
    """Return one integer per row. `None` makes every row a target row, and a scalar holds for all.

    >>> check_domains(None, 2), check_domains(3, 2), check_domains([0, -2], 2)
    (array([-1, -1]), array([3, 3]), array([ 0, -2]))
    """
    domains = np.asarray(TARGET if sample_domain is None else sample_domain)
    if domains.shape not in ((), (rows,)):
        raise InputError(f"sample_domain has shape {domains.shape} for {rows} rows; give one number, or one per row")
    numeric = domains.dtype.kind in "iuf"
    wrong = domains[~(np.abs(domains) < 2**63) | (domains != np.round(domains))] if numeric else domains.ravel()
    if wrong.size:
        raise InputError(
            f"sample_domain holds {wrong.tolist()[0]!r}; use whole numbers: 0 and up for sources, -1 for the target"
        )
    return np.broadcast_to(domains, rows).astype(np.int64)
