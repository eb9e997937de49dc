"""`save` and `load`: an estimator to and from a store."""

import os
from typing import Any

from tlstream.errors import InputError
from tlstream.store.parts import pack, read_part, unpack
from tlstream.store.reloading import Reloaded
from tlstream.store.store import Manifest, Store
from tlstream.store.writer import Writer

Place = str | os.PathLike[str] | Store


def save(model: Any, store: Place) -> int:
    """Write a fitted estimator as the next version of a store, and return the version's number.

    >>> import tempfile
    >>> from tlstream import MarkovSVC, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     version = save(MarkovSVC().fit([[0.0], [1.0]], ["low", "high"]), folder)
    ...     print(version, load(folder).predict([[0.9]]))
    1 ['high']
    """
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    if hasattr(model, "check_storable"):
        model.check_storable()
    if hasattr(model, "calibrate"):
        # Else the probabilities would be fitted after loading, by whichever release loads it.
        model.calibrate()
    store = store if isinstance(store, Store) else Store(store)
    if store.versions() and store.read(lambda manifest: manifest, pin=False)["job"]:
        raise InputError(f"{store.uri} belongs to a job, whose offsets a saved model would lose; save it elsewhere")
    about = model.status() if hasattr(model, "status") else None
    schema = getattr(model, "schema_", None)
    rows = {"source": 0, "target": 0, "labelled": 0, "rejected": 0}
    if about:
        source = sum(entry["rows"] for entry in about["sources"].values())
        rows |= {"source": source, "target": about["target_rows"], "labelled": about["labels"]}
    part = pack(model)
    writer = Writer(store)
    version = writer.commit(
        {"model": part}, {"rows": rows, "model": about, "label": list(schema.labels) if schema else []}
    )
    writer.prune()
    writer.beat("saved")
    return version


def load(store: Place, version: int | None = None) -> Any:
    """The estimator in a store: the pinned version, else the latest, unless `version` names another."""
    opened = store if isinstance(store, Store) else Store(store)
    return unpack(opened.read(lambda manifest: read_part(opened, manifest, "model"), version))


class Loader:
    """Loads one version after another, and fetches, decodes and builds only what the one before lacked.

    The models share whatever is equal in them, so they are for answering and must not learn.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._last: dict[str, Reloaded] = {}

    def load(self, version: int | None = None) -> Any:
        """The estimator that `tlstream.load` would give."""
        return self.store.read(self.read, version)

    def read(self, manifest: Manifest, name: str = "model") -> Any:
        last = self._last.get(name)
        self._last[name] = now = Reloaded(read_part(self.store, manifest, name, last.decoded if last else ()), last)
        return now.value
