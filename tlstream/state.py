"""What an object's state is: its attributes, as a JSON tree whose leaves are arrays and Arrow tables.

A class opts in with `@stored`. Snapshots and actor recovery both go through `flatten` and `restore`, so the
attribute names of a stored class are part of the snapshot format. A `functools.cached_property` is derived data
and is left out. Restoring builds only classes that opted in and runs none of their code.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.errors import InputError

Class = TypeVar("Class", bound=type)
Leaf: TypeAlias = np.ndarray | pa.Table

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def stored(name: str) -> Callable[[Class], Class]:
    """Let instances be stored under `name`, which must stay the same when the class moves or is renamed."""

    def register(cls: Class) -> Class:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def flatten(root: Any, put: Callable[[Leaf], Any]) -> Any:
    """Return `root` as JSON data. `put` keeps a leaf and returns the JSON data that stands for it."""
    numbers: dict[int, int] = {}

    def walk(value: Any) -> Any:
        if isinstance(value, np.generic):
            return {"scalar": walk(value.item()), "dtype": value.dtype.str}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            return {"int": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [walk(item) for item in value]
        if type(value) in (tuple, set, frozenset):
            items = value if isinstance(value, tuple) else sorted(value, key=repr)
            return {type(value).__name__: [walk(item) for item in items]}
        if isinstance(value, dict):
            return {"dict": [[walk(key), walk(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            return array(value)
        if isinstance(value, pa.Table):
            return {"table": put(value)}
        if sparse.issparse(value):
            csr = value.tocsr()
            parts = [walk(part) for part in (csr.data, csr.indices, csr.indptr)]
            return {"csr": parts, "shape": [int(n) for n in csr.shape], "matrix": sparse.isspmatrix(value)}
        return shared(value)

    def array(value: np.ndarray) -> Any:
        if value.dtype.kind in "biuf":
            return {"array": put(value)}
        items = value.ravel().tolist()
        described = {"dtype": value.dtype.str, "shape": list(value.shape)}
        if len(items) > 256 and set(map(type, items)) == {str}:
            return {"strings": put(pa.table({"values": pa.array(items, pa.large_string())})), **described}
        return {"items": walk(items), **described}

    def shared(value: Any) -> Any:
        """Objects and generators keep their identity: one that is held twice is restored once."""
        if id(value) in numbers:
            return {"same_as": numbers[id(value)]}
        number = numbers[id(value)] = len(numbers)
        if isinstance(value, np.random.Generator):
            return {"generator": walk(value.bit_generator.state), "number": number}
        if isinstance(value, np.random.RandomState):
            return {"random_state": walk(value.get_state(legacy=False)), "number": number}
        cls = type(value)
        if cls not in _NAMES:
            raise InputError(f"a {cls.__name__} cannot be stored: a snapshot holds only tlstream's own estimators")
        attributes = {
            name: walk(item)
            for name, item in vars(value).items()
            if not isinstance(getattr(cls, name, None), cached_property)
        }
        return {"object": _NAMES[cls], "number": number, "attributes": attributes}

    return walk(root)


_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}


def restore(tree: Any, get: Callable[[Any], Leaf]) -> Any:
    """The inverse of `flatten`. `get` returns the leaf for what `put` returned."""
    objects: dict[int, Any] = {}

    def walk(node: Any) -> Any:
        match node:
            case list():
                return [walk(item) for item in node]
            case {"array": leaf} | {"table": leaf}:
                return get(leaf)
            case {"object": name, "number": number, "attributes": attributes}:
                if name not in _CLASSES:
                    raise InputError(f"the snapshot holds a {name!r}, which this tlstream does not know; upgrade it")
                built: Any = object.__new__(_CLASSES[name])
                objects[number] = built
                vars(built).update({key: walk(item) for key, item in attributes.items()})
                return built
            case {"same_as": number}:
                return objects[number]
            case {"dict": pairs}:
                return {walk(key): walk(item) for key, item in pairs}
            case {"tuple": items}:
                return tuple(walk(items))
            case {"set": items}:
                return set(walk(items))
            case {"frozenset": items}:
                return frozenset(walk(items))
            case {"scalar": value, "dtype": dtype}:
                return np.dtype(dtype).type(walk(value))
            case {"float": text}:
                return float(text)
            case {"int": text}:
                return int(text)
            case {"items": items, "dtype": dtype, "shape": shape}:
                return np.fromiter(walk(items), dtype, len(items)).reshape(shape)
            case {"strings": leaf, "dtype": dtype, "shape": shape}:
                table: pa.Table = get(leaf)
                return np.array(table["values"].to_pylist(), dtype).reshape(shape)
            case {"csr": parts, "shape": shape, "matrix": matrix}:
                return (sparse.csr_matrix if matrix else sparse.csr_array)(tuple(walk(parts)), shape=tuple(shape))
            case {"generator": state, "number": number}:
                objects[number] = np.random.Generator(bit_generator(walk(state)))
                return objects[number]
            case {"random_state": state, "number": number}:
                objects[number] = np.random.RandomState()
                objects[number].set_state(walk(state))
                return objects[number]
            case dict():
                raise InputError(f"the snapshot is damaged: it holds a node with the keys {sorted(node)}")
        return node

    def bit_generator(state: dict[str, Any]) -> Any:
        bits = _BIT_GENERATORS[state["bit_generator"]]()
        bits.state = state
        return bits

    return walk(tree)
