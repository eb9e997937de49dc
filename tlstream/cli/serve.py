"""`tlstream serve`."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tlstream.cli.terminal import StoreArgument
from tlstream.errors import InputError
from tlstream.store.store import Store


def serve(
    store: StoreArgument,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 8000,
    token_file: Annotated[Path | None, typer.Option(help="A file with the token, in place of TLSTREAM_TOKEN.")] = None,
    name: Annotated[str, typer.Option(help="The model's name in the Open Inference Protocol.")] = "model",
    max_rows: Annotated[int, typer.Option(min=1, help="The most rows in a request.")] = 10_000,
    max_body_mb: Annotated[int, typer.Option(min=1, help="The largest request body, in MiB.")] = 16,
    poll: Annotated[float, typer.Option(min=0.01, max=3600, help="Seconds between looks for a new version.")] = 0.5,
) -> None:
    """Answer predictions over HTTP from the store's current version, following it as the job commits.

    Example: tlstream serve runs/wine --port 8000
    """
    from tlstream.serving.access import read_token
    from tlstream.serving.bodies import Limits
    from tlstream.serving.server import create_app, listen, web_server

    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError(f"the name {name!r} cannot stand in a URL; use letters, digits, '_', '.' and '-' (--name)")
    token = read_token(token_file)
    app = create_app(Store(store), Limits(max_rows, max_body_mb * 2**20), token=token, name=name, poll=poll)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    with listen(host, port, token) as listener, suppress(KeyboardInterrupt):
        address = f"[{host}]" if ":" in host else host
        typer.echo(f"Serving {store} at http://{address}:{listener.getsockname()[1]} (Ctrl-C stops)", err=True)
        web_server(app).run([listener])
