"""The papers' estimators and their parts, whose old attributes are today's fields. They answer just as they did."""

from typing import Any

import numpy as np

from tlstream.kernels.pool import Pool
from tlstream.store.records import record
from tlstream.store.upgrades.plain import Old

ROWS_OF_A_CLASS = 512
"""What TL-MPM kept."""


def converted(value: Any) -> Any:
    """`value`, with each old object in it built from the record of the same name."""
    if isinstance(value, Old):
        attributes = {name: converted(item) for name, item in value.items()}
        if value.name == "ClassRows":
            attributes["pools"] = {label: _pool(*rows) for label, rows in attributes.pop("kept").items()}
        return record.build(value.name, attributes)
    if isinstance(value, list):
        return [converted(item) for item in value]
    return value


def _pool(X: Any, weights: np.ndarray, keys: np.ndarray) -> Pool:
    pool = Pool(ROWS_OF_A_CLASS, by_class=False)
    pool.add(X, np.zeros(len(keys)), keys, weights)
    return pool
