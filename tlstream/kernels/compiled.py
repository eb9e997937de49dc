"""Compile a function on first use, for one signature, and keep the machine code on disk."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from numba import njit, types


def reads(dtype: types.Type, ndim: int = 1) -> types.Array:
    """A contiguous array that is only read, so that read-only arrays need no second compilation."""
    return types.Array(dtype, ndim, "C", readonly=True)


CSR = types.Tuple((reads(types.int64), reads(types.int32), reads(types.float32)))
INDEX = reads(types.int64)

# Functions that only compiled code calls. Wrappers for Python would take as long to compile as they do.
_UNWRAPPED: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
internal: Any = njit(**_UNWRAPPED)
# Those that allocate nothing, where counting references to their arrays would cost more than the arithmetic.
inlined: Any = njit(forceinline=True, _nrt=False, **_UNWRAPPED)  # type: ignore[call-overload]


def compiled(*arguments: types.Type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        build = cache(lambda: njit(arguments, cache=True, nogil=True, error_model="numpy")(function))
        return wraps(function)(lambda *values: build()(*values))

    return decorate
