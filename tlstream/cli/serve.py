"""`tlstream serve`."""

import re
import threading
from contextlib import nullcontext, suppress
from functools import partial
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
    poll: Annotated[
        float | None,
        typer.Option(
            min=0.01, max=3600, help="Seconds between looks for a new version: 0.5, or on a quiet S3 up to 20."
        ),
    ] = None,
    learn: Annotated[bool, typer.Option("--learn", help="Learn posted labels while no job holds the store.")] = False,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Server processes; each holds the model.")] = 1,
) -> None:
    """Serve predictions, the report and a page for labelling.

    It answers over HTTP from the store's current version: POST /predict, POST /labels, and the pages / and /label.

    Example: tlstream serve runs/wine --learn
    """
    from tlstream.serving.access import read_token
    from tlstream.serving.bodies import Limits
    from tlstream.serving.processes import beside, run_server
    from tlstream.serving.server import listen
    from tlstream.serving.service import Settings

    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError(f"the name {name!r} cannot stand in a URL; use letters, digits, '_', '.' and '-' (--name)")
    token = read_token(token_file)
    settings = Settings(Store(store).uri, Limits(max_rows, max_body_mb * 2**20), token, name, poll, learn)
    with listen(host, port, token) as listener, suppress(KeyboardInterrupt):
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        page = f", and learning from the labels given at {address}/label" if learn else ""
        typer.echo(f"Serving {store} at {address}{page} (Ctrl-C stops)", err=True)
        with beside(partial(_learn, store), "the learner") if learn else nullcontext():
            run_server(settings, listener, workers)


def _learn(store: str, stop: threading.Event) -> None:
    from tlstream.runtime.posted import learn_posted

    learn_posted(store, stop)
