"""Unpack a part with the help of its forerunner: most of a model is the same from one version to the next."""

import uuid
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from tlstream.store.parts import Contents, Part
from tlstream.store.records.tree import Node, bound, restore


class Reloaded(Contents):
    """`value` is the part's object. A record equal to one in `last` is that very object, with its caches."""

    def __init__(self, part: Part, last: "Reloaded | None") -> None:
        super().__init__(part)
        held = last.decoded if last else {}
        self.decoded: dict[str, Any] = {digest: held[digest] for digest in part.files if digest in held}
        """The files' tables and arrays, by digest."""
        self.objects: dict[str, Any] = {}
        """By the digest of their content."""
        self._earlier = last.objects if last else {}
        self._digests: dict[int, str] = {}
        self.value = restore(self.tree, self.leaf, self._build)
        self.files, self._earlier = {}, {}

    def table(self, digest: str) -> pa.Table:
        if digest not in self.decoded:
            self.decoded[digest] = super().table(digest)
        return self.decoded[digest]

    def values(self, digest: str) -> np.ndarray:
        if digest not in self.decoded:
            self.decoded[digest] = super().values(digest)
        return self.decoded[digest]

    def _build(self, node: Node, fields: dict[str, Any]) -> Any:
        content = {name: self._content(item) for name, item in node["fields"].items()}
        digest = self._digests[node["number"]] = xxh3_128_hexdigest(orjson.dumps([node["record"], content]))
        self.objects[digest] = self._earlier[digest] if digest in self._earlier else bound(node, fields)
        return self.objects[digest]

    def _content(self, node: Any) -> Any:
        """A node without what depends on its place in the part."""
        match node:
            case list():
                return [self._content(item) for item in node]
            case {"number": number} | {"same_as": number} if number in self._digests:
                return {"record": self._digests[number]}
            case {"same_as": _}:
                return uuid.uuid4().hex  # a generator whose state is elsewhere, and may have moved on
            case {"column": _}:
                return node | {"start": xxh3_128_hexdigest(self.in_root(node).data)}
            case dict():
                return {key: self._content(item) for key, item in node.items() if key != "number"}
        return node
