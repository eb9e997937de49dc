"""The latest version, as those who label see it."""

from functools import cached_property
from typing import Any

from tlstream.errors import InputError
from tlstream.store.models import Loader
from tlstream.store.parts import read_part, unpack
from tlstream.store.store import Manifest, Store
from tlstream.store.upgrades import upgraded
from tlstream.store.waiting.offers import Offers
from tlstream.store.waiting.posts import PostedLabel, Posts
from tlstream.store.waiting.room import WaitingRoom
from tlstream.tables.schema import Schema


class View:
    """It takes from the view `before` whatever has not changed, above all the indexes of the waiting rows."""

    def __init__(self, store: Store, manifest: Manifest, before: "View | None") -> None:
        if not manifest["job"]:
            raise InputError(f"{store.uri} holds a model saved from Python, which keeps no ids; call its ask method")
        manifest = upgraded(store, manifest)
        self.loader: Loader = before.loader if before else Loader(store)
        self.store, self.manifest, self.version = store, manifest, manifest["version"]
        self.counts: dict[str, Any] = manifest["status"]["labels"]
        same = before and before.manifest["parts"]["schema"]["root"] == manifest["parts"]["schema"]["root"]
        self.schema: Schema = before.schema if before and same else unpack(read_part(store, manifest, "schema"))
        offers: Offers | None = before.room.offers if before else None
        self.room: WaitingRoom = WaitingRoom(store, manifest["waiting"], manifest.get("abandoned", ()), offers=offers)
        known = (
            {segment.file: segment for log in before.room.logs.values() for segment in log.segments} if before else {}
        )
        for log in self.room.logs.values():
            log.segments = [known.get(segment.file, segment) for segment in log.segments]
        self._posts: list[list[PostedLabel]] = []

    @cached_property
    def model(self) -> Any:
        return self.loader.read(self.manifest)

    def unlearned(self) -> list[PostedLabel]:
        """The labels that have been posted since this version, in order."""
        posts = self._posts
        newer = Posts(self.store).after(self.counts.get("posted", 0) + len(posts))
        self._posts = posts = [*posts, *(post for _, post in newer)]
        return [label for post in posts for label in post]

    def classes(self) -> list[str]:
        if self.schema.task != "classify":
            return []
        posted = (self.schema.label_text(one.label) for one in self.unlearned() if one.label is not None)
        return list(dict.fromkeys([*(self.manifest["status"]["model"] or {}).get("classes", []), *posted]))
