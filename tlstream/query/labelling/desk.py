"""One place to ask for rows and hand in their labels."""

import threading
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.query.labelling.asking import MOST_ASKED, Request, offer
from tlstream.query.labelling.posting import checked
from tlstream.query.labelling.view import View
from tlstream.store.store import Store
from tlstream.store.waiting.posts import Posts

Result = TypeVar("Result")


class Desk:
    """Offers a store's waiting rows, and takes labels for them. Threads may share one, and processes a store.

    Parameters
    ----------
    store : Store
        A job's store. The desk follows its latest version, whatever is pinned.

    Examples
    --------
    >>> desk = Desk(Store("runs/wine"))
    >>> row = desk.ask(1).to_pylist()[0]  # doctest: +SKIP
    >>> desk.post([{"id": row["id"], "quality": 6}])  # doctest: +SKIP
    {'accepted': 1, 'ticket': 1}
    """

    def __init__(self, store: Store) -> None:
        self.store, self._posts = store, Posts(store)
        self._view: View | None = None
        self._asking = threading.Lock()

    def form(self) -> dict[str, Any]:
        """What an answer consists of."""

        def describe(view: View) -> dict[str, Any]:
            schema, site = view.schema, view.manifest["status"].get("site")
            about = {"id": schema.id_name, "labels": list(schema.labels), "task": schema.task}
            return about | {"classes": view.classes(), "site": site}

        return self._with_view(describe)

    def ask(
        self, n: int, holder: str | None = None, exclude: Collection[str] = (), site: str | None = None
    ) -> pa.Table:
        """Up to `n` rows to label, which nobody else is offered for a while: the id, empty labels, and the features.

        A `holder` first gets back its own open rows, but for the ids in `exclude`, and each with its `row` number.
        """
        if not 1 <= n <= MOST_ASKED:
            raise InputError(f"n is {n}; ask for 1 to {MOST_ASKED:,} rows at a time")
        with self._asking:
            return self._with_view(lambda view: offer(view, Request(n, holder, exclude, site)))

    def post(self, records: list[dict[str, Any]], new_class: bool = False) -> dict[str, int]:
        """Keep all of these labels for the job to learn, or none. A label of None takes back one that was posted.

        They are durable on return, and learned once the status has a `posted` of at least the `ticket`.
        """
        labels = self._with_view(lambda view: checked(view, records, new_class=new_class))
        return {"accepted": len(labels), "ticket": self._posts.add(labels)}

    def _with_view(self, reading: Callable[[View], Result]) -> Result:
        def read(manifest: Any) -> Result:
            view = self._view
            if not view or view.manifest["committed_at"] != manifest["committed_at"]:
                self._view = view = View(self.store, manifest, view)
            return reading(view)

        return self.store.read(read, pin=False)
