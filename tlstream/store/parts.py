"""Objects as Arrow IPC files, named by their content so that versions share whatever did not change."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from tlstream.errors import InputError
from tlstream.state import Leaf, flatten, restore
from tlstream.store.store import Manifest, Store

OWN_FILE_BYTES = 65_536
"""Smaller arrays travel in the root file: rewriting them costs less than a file each."""


@dataclass
class Part:
    """One object's files, by digest. A file that the store is known to hold may be None."""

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
    """Write `value` as files, leaving out the bytes of those whose digests are `known`."""
    files: dict[str, bytes | None] = {}
    small: dict[str, list[np.ndarray]] = {}
    filled: dict[str, int] = {}

    def keep(table: pa.Table) -> str:
        part = table_part(table)
        files[part.root] = None if part.root in known else part.files[part.root]
        return part.root

    def put(leaf: Leaf) -> Any:
        if isinstance(leaf, pa.Table):
            return {"file": keep(leaf)}
        # The memory order is kept: compiled code is specialised to it, and BLAS rounds by it.
        order: Any = "F" if np.isfortran(leaf) else "C"
        flat, place = leaf.ravel(order), {"shape": list(leaf.shape), "order": order}
        if leaf.nbytes >= OWN_FILE_BYTES:
            return {"file": keep(pa.table({"values": flat})), **place}
        column = leaf.dtype.name
        start = filled.get(column, 0)
        small.setdefault(column, []).append(flat)
        filled[column] = start + len(flat)
        return {"column": column, "start": start, **place}

    tree = orjson.dumps(flatten(value, put))
    columns = {name: pa.ListArray.from_arrays([0, filled[name]], np.concatenate(small[name])) for name in small}
    return Part(keep(pa.table({"tree": pa.array([tree], pa.large_string()), **columns})), files)


def unpack(part: Part) -> Any:
    root = from_ipc(part.files[part.root])
    small = {name: root[name][0].values.to_numpy(zero_copy_only=False) for name in root.column_names[1:]}

    def get(place: dict[str, Any]) -> Leaf:
        if "column" in place:
            flat = small[place["column"]][place["start"] :][: int(np.prod(place["shape"]))]
        elif "shape" in place:
            flat = from_ipc(part.files[place["file"]])["values"].to_numpy()
        else:
            return from_ipc(part.files[place["file"]])
        return flat.copy().reshape(place["shape"], order=place["order"])

    return restore(orjson.loads(root["tree"][0].as_py()), get)


def read_part(store: Store, manifest: Manifest, name: str) -> Part:
    """Fetch a part's files, and check each against its digest."""
    entry = manifest["parts"][name]
    files: dict[str, bytes | None] = {}
    for digest, path in entry["files"].items():
        data = files[digest] = store.files.read(path)
        if xxh3_128_hexdigest(data) != digest:
            raise InputError(f"version {manifest['version']} of {store.uri} is damaged: {path} has been altered")
    return Part(entry["root"], files)


def read_table(store: Store, manifest: Manifest, name: str) -> pa.Table:
    part = read_part(store, manifest, name)
    return from_ipc(part.files[part.root])
