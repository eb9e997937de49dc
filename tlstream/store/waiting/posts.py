"""Labels posted to the store itself. They are an input like a topic: numbered, never changed, and read in order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from tlstream.store.store import DamagedError, Store, numbered

FOLDER = "posted"


@dataclass(frozen=True)
class PostedLabel:
    id: str
    row: int
    """The row that the id named when the label was posted."""
    reused: bool
    """Whether the id had named another row before that one."""
    label: Any
    """None takes back what was posted for the row."""


class Posts:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._last = 0

    def last(self) -> int:
        """The number of the newest post, or 0."""
        return max(self.store.numbers(FOLDER), default=0)

    def add(self, labels: list[PostedLabel]) -> int:
        """Write a post, and return its number once it is durable."""
        data, number = orjson.dumps(labels), (self._last or self.last()) + 1
        while True:
            try:
                self.store.files.write(numbered(FOLDER, number), data, replace=False)
            except FileExistsError:
                number = self.last() + 1
            else:
                self._last = number
                return number

    def after(self, number: int) -> Iterator[tuple[int, list[PostedLabel]]]:
        """The posts that follow `number`, each with its own. If there is none, finding that out takes one request."""
        while True:
            path = numbered(FOLDER, number := number + 1)
            try:
                labels = [PostedLabel(**label) for label in orjson.loads(self.store.files.read(path))]
            except FileNotFoundError:
                return
            except (orjson.JSONDecodeError, TypeError):
                raise DamagedError(
                    f"{self.store.uri} is damaged: {path} is not a list of labels. Mend it, or write [] in it."
                ) from None
            yield number, labels
