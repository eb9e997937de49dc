"""Records and plain values as a JSON tree, whose leaves are arrays and Arrow tables. See docs/snapshots.md."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.errors import InputError
from tlstream.store.records import record

Leaf: TypeAlias = np.ndarray | pa.Table
Node: TypeAlias = dict[str, Any]
Build: TypeAlias = Callable[[Node, dict[str, Any]], Any]
"""Makes an object of a record's node and its restored fields."""

INLINE_ITEMS = 256
"""A longer array of text is a leaf."""
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}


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
            return matrix(value.tocsr())
        return shared(value)

    def array(value: np.ndarray) -> Node:
        if value.dtype.kind in "biuf" or (value.dtype.kind == "U" and value.size > INLINE_ITEMS):
            return {"array": put(value)}
        items = value.ravel().tolist()
        described = {"dtype": value.dtype.str, "shape": list(value.shape)}
        if len(items) > INLINE_ITEMS and set(map(type, items)) == {str}:
            return {"strings": put(pa.table({"values": pa.array(items, pa.large_string())})), **described}
        return {"items": walk(items), **described}

    def matrix(csr: Any) -> Node:
        # SciPy sorts any other matrix in place when it likes, so its arrays may not pass for ones that were put before.
        canonical = bool(csr.has_canonical_format)
        parts = [walk(part if canonical else part.view()) for part in (csr.data, csr.indices, csr.indptr)]
        shape = [int(length) for length in csr.shape]
        return {"csr": parts, "shape": shape, "matrix": sparse.isspmatrix(csr), "canonical": canonical}

    def shared(value: Any) -> Node:
        """Records and generators keep their identity: one that is held twice is restored once."""
        if id(value) in numbers:
            return {"same_as": numbers[id(value)]}
        if isinstance(value, np.random.Generator):
            node = {"generator": walk(value.bit_generator.state)}
        elif isinstance(value, np.random.RandomState):
            node = {"random_state": walk(value.get_state(legacy=False))}
        else:
            kind = record.record_of(value)
            node = {"record": kind.__name__, "fields": {name: walk(item) for name, item in kind.take(value).items()}}
        numbers[id(value)] = len(numbers)
        return node | {"number": numbers[id(value)]}

    return walk(root)


def bound(node: Node, fields: dict[str, Any]) -> Any:
    """An instance of the class that a record is bound to."""
    return record.build(node["record"], fields)


def restore(tree: Any, get: Callable[[Any], Leaf], build: Build = bound) -> Any:
    """The inverse of `flatten`. `get` returns the leaf for what `put` returned. Inner records are built first."""
    objects: dict[int, Any] = {}

    def walk(node: Any) -> Any:
        match node:
            case list():
                return [walk(item) for item in node]
            case {"array": leaf} | {"table": leaf}:
                return get(leaf)
            case {"number": number}:
                objects[number] = shared(node)
                return objects[number]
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
                form = sparse.csr_matrix if matrix else sparse.csr_array
                return form(tuple(walk(parts)), shape=tuple(shape), copy=not node.get("canonical"))
            case dict():
                raise _damaged(node)
        return node

    def shared(node: Node) -> Any:
        match node:
            # Formats 1 and 2 have attributes where a record has fields.
            case {"fields": fields} | {"attributes": fields}:
                return build(node, {name: walk(item) for name, item in fields.items()})
            case {"generator": kept}:
                bits = _BIT_GENERATORS[walk(kept)["bit_generator"]]()
                bits.state = walk(kept)
                return np.random.Generator(bits)
            case {"random_state": kept}:
                random = np.random.RandomState()
                random.set_state(walk(kept))
                return random
        raise _damaged(node)

    return walk(tree)


def _damaged(node: Node) -> InputError:
    return InputError(f"the snapshot is damaged: it holds a node with the keys {sorted(node)}")
