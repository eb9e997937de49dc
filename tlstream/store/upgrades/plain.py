"""Parts of formats 1 and 2 as plain data. Those formats stored each object as its class's name and attributes."""

from typing import Any

from tlstream.store.parts import Contents, Part
from tlstream.store.records.tree import restore


class Old(dict[str, Any]):
    """An object's attributes, and the `name` of its class."""

    def __init__(self, name: str, attributes: dict[str, Any]) -> None:
        super().__init__(attributes)
        self.name = name


def read_plain(part: Part) -> Any:
    contents = Contents(part)
    return restore(contents.tree, contents.leaf, lambda node, attributes: Old(node["object"], attributes))
