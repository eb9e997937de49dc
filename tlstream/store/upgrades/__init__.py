"""Reading stores of formats 1 and 2: their facts are taken into today's forms, and the model is fitted again.

That happens in memory, at each reading. A job's next commit writes the result as a new version.
"""

from tlstream.store.manifest import Manifest
from tlstream.store.store import FORMAT, Store


def upgraded(store: Store, manifest: Manifest) -> Manifest:
    """A job's manifest in today's format. The files that this makes are in the store's `overlay`."""
    if manifest["format"] == FORMAT:
        return manifest
    # Imported late, since it brings in the learners, and most commands on a current store need none.
    from tlstream.store.upgrades.versions import upgrade_version

    return upgrade_version(store, manifest)
