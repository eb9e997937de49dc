"""`tlstream pin`."""

from typing import Annotated

import typer

from tlstream.cli.terminal import StoreArgument
from tlstream.errors import InputError
from tlstream.store.store import Store


def pin(
    store: StoreArgument,
    version: Annotated[str, typer.Argument(metavar="N|latest", help="The version that answers from now on.")],
) -> None:
    """Choose the version that answers.

    It holds predict, serve and load at one version while the job learns on; `latest` lets them follow it again.

    Example: tlstream pin runs/wine 3
    """
    if version != "latest" and not version.isdecimal():
        raise InputError(f"{version!r} is not a version; give a number from 'tlstream status', or 'latest'")
    opened = Store(store)
    opened.pin(None if version == "latest" else int(version))
    print(
        f"version {opened.current()} answers" + (", and newer ones will" if version == "latest" else " until unpinned")
    )
