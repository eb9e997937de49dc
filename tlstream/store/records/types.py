"""The types of fields, beyond Python's own. An array's type is annotated with the NumPy kinds that it may have."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from scipy import sparse

Floats: TypeAlias = Annotated[np.ndarray, "f"]
Integers: TypeAlias = Annotated[np.ndarray, "iu"]
Flags: TypeAlias = Annotated[np.ndarray, "b"]
Labels: TypeAlias = Annotated[np.ndarray, "biufUSO"]
"""Classes in the user's own type, or the amounts of a regression."""
Matrix: TypeAlias = Floats | sparse.csr_matrix | sparse.csr_array
Class: TypeAlias = str | int | float | bool
Generator: TypeAlias = np.random.Generator
Seed: TypeAlias = int | np.random.RandomState | None
Json: TypeAlias = dict[str, Any]
