"""Reading stores of formats 1 and 2."""

from tlstream.store.store import Manifest, Store


def upgraded(store: Store, manifest: Manifest) -> Manifest:
    return manifest
