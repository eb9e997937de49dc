"""`save` and `load`: an estimator to and from a store."""

import os
from typing import Any

import tlstream
from tlstream.errors import InputError
from tlstream.store.parts import Part, pack, read_part, unpack
from tlstream.store.store import Store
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
    store = store if isinstance(store, Store) else Store(store)
    if store.versions() and store.read(lambda manifest: manifest["job"], pin=False):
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
    return unpack_learners(opened.read(lambda manifest: read_part(opened, manifest, "model"), version))


def unpack_learners(part: Part) -> Any:
    """Unpack a part that may hold any estimator. Importing a class is what makes its stored name known."""
    for name in tlstream.__all__:
        getattr(tlstream, name)
    return unpack(part)
