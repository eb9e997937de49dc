"""Objects as Arrow IPC files, named by their content so that versions share whatever did not change."""

import math
import weakref
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from tlstream.store.records.tree import Leaf, Node, flatten, restore
from tlstream.store.store import FORMAT, Manifest, Store

OWN_FILE_BYTES = 65_536
"""Smaller arrays travel in the root file: rewriting them costs less than a file each."""

_DIGESTS: dict[int, str] = {}
"""For each living leaf that has been given a file, that file's digest, by the leaf's id."""


@dataclass
class Part:
    """One object's files, by digest. A file that the receiver is known to hold may be None."""

    root: str
    files: dict[str, bytes | None]


def to_ipc(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def from_ipc(data: Any) -> pa.Table:
    return pa.ipc.open_file(data).read_all()


def table_part(table: pa.Table) -> Part:
    data = to_ipc(table)
    digest = xxh3_128_hexdigest(data)
    return Part(digest, {digest: data})


def pack(value: Any, known: Collection[str] = ()) -> Part:
    """Write `value` as files, leaving out the bytes of those whose digests are `known`.

    An array that was packed before into a known file is not even read. So a learner replaces its large arrays, and
    never changes one in place.
    """
    files: dict[str, bytes | None] = {}
    small: dict[str, list[np.ndarray]] = {}
    filled: dict[str, int] = {}

    def keep(leaf: Leaf) -> str:
        digest, data = _DIGESTS.get(id(leaf)), None
        if digest is None:
            weakref.finalize(leaf, _DIGESTS.pop, id(leaf), None)
        if digest is None or digest not in known:
            part = table_part(leaf if isinstance(leaf, pa.Table) else pa.table({"values": _flat(leaf)}))
            digest, data = part.root, part.files[part.root]
        _DIGESTS[id(leaf)], files[digest] = digest, None if digest in known else data
        return digest

    def put(leaf: Leaf) -> Node:
        if isinstance(leaf, pa.Table):
            return {"file": keep(leaf)}
        place = {"shape": list(leaf.shape), "order": _order(leaf)}
        if leaf.dtype.kind == "U":
            place["dtype"] = leaf.dtype.str
        if leaf.nbytes >= OWN_FILE_BYTES:
            return {"file": keep(leaf), **place}
        flat = _flat(leaf)
        column = flat.dtype.name
        start = filled.get(column, 0)
        small.setdefault(column, []).append(flat)
        filled[column] = start + len(flat)
        return {"column": column, "start": start, **place}

    tree = orjson.dumps(flatten(value, put))
    columns = {name: pa.ListArray.from_arrays([0, filled[name]], np.concatenate(small[name])) for name in small}
    return Part(keep(pa.table({"tree": pa.array([tree], pa.large_string()), **columns})), files)


def _order(array: np.ndarray) -> Any:
    """The memory order is kept: compiled code is specialised to it, and BLAS rounds by it."""
    return "F" if np.isfortran(array) else "C"


def _flat(array: np.ndarray) -> np.ndarray:
    """An array's numbers end to end; for text, its UTF-32 code units."""
    flat = array.ravel(_order(array))
    return flat.view(np.uint32) if array.dtype.kind == "U" else flat


class Contents:
    """An opened part: its JSON `tree`, and the leaves that the tree names."""

    def __init__(self, part: Part) -> None:
        root = from_ipc(part.files[part.root])
        self.tree = orjson.loads(root["tree"][0].as_py())
        self.small = {name: root[name][0].values.to_numpy(zero_copy_only=False) for name in root.column_names[1:]}
        self.files = part.files

    def leaf(self, place: Node) -> Leaf:
        if "shape" not in place:
            return self.table(place["file"])
        flat = self.in_root(place) if "column" in place else self.values(place["file"])
        return flat.view(place.get("dtype", flat.dtype)).reshape(place["shape"], order=place["order"])

    def in_root(self, place: Node) -> np.ndarray:
        units = np.dtype(place["dtype"]).itemsize // np.dtype(place["column"]).itemsize if "dtype" in place else 1
        return self.small[place["column"]][place["start"] :][: math.prod(place["shape"]) * units].copy()

    def table(self, digest: str) -> pa.Table:
        return from_ipc(self.files[digest])

    def values(self, digest: str) -> np.ndarray:
        return from_ipc(self.files[digest])["values"].to_numpy().copy()


def unpack(part: Part) -> Any:
    contents = Contents(part)
    return restore(contents.tree, contents.leaf)


def read_part(store: Store, manifest: Manifest, name: str, held: Collection[str] = ()) -> Part:
    """A part in today's format. The bytes of the files that are `held` may be left out."""
    if manifest["format"] == FORMAT:
        return fetch_part(store, manifest, name, held)
    from tlstream.store.upgrades.versions import upgrade_part

    return upgrade_part(store, manifest, name)


def fetch_part(store: Store, manifest: Manifest, name: str, held: Collection[str] = ()) -> Part:
    """A part as it was written, but for the files that are `held`."""
    entry = manifest["parts"][name]
    files = {digest: None if digest in held else store.fetch(path) for digest, path in entry["files"].items()}
    return Part(entry["root"], files)


def read_table(store: Store, manifest: Manifest, name: str) -> pa.Table:
    part = read_part(store, manifest, name)
    return from_ipc(part.files[part.root])
