"""`tlstream submit`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from tlstream.errors import InputError

Uris = Annotated[list[str] | None, typer.Option(metavar="URI", help="In place of the job file's.")]


def submit(
    job: Annotated[Path, typer.Argument(metavar="JOB.toml", help="The job file.")],
    address: Annotated[str, typer.Option(metavar="URL", help="Ray's dashboard, such as http://127.0.0.1:8265.")],
    source: Uris = None,
    target: Uris = None,
    labels: Uris = None,
    store: Annotated[str | None, typer.Option(metavar="URI", help="In place of the job file's.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="In place of the job file's.")] = None,
    until_caught_up: Annotated[
        bool, typer.Option("--until-caught-up", help="Stop at the Kafka offsets seen at the start.")
    ] = False,
    ship: Annotated[
        Literal["all", "package", "nothing"],
        typer.Option(help="What the nodes lack: the package and its dependencies (by pip), the package, or nothing."),
    ] = "all",
    token_file: Annotated[
        Path | None, typer.Option(help="A file with Ray's token, in place of RAY_AUTH_TOKEN.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id and leave it running.")] = False,
) -> None:
    """Run a job on a Ray cluster.

    It follows the job's log, and exits as the job does. Ctrl-C stops the job after a commit.

    No secret is sent with the job: the nodes need their own TLSTREAM_KAFKA_* and AWS_* variables.

    Example: tlstream submit jobs/kafka.toml --address http://127.0.0.1:8265 --store s3://models/wine
    """
    from tlstream.runtime.submit import Cluster, portable_job

    flags = {"source": source, "target": target, "labels": labels, "store": store, "workers": workers}
    given = {name: value for name, value in (flags | {"until_caught_up": until_caught_up}).items() if value}
    text = portable_job(job, given)
    try:
        token = token_file.read_text() if token_file else os.environ.get("RAY_AUTH_TOKEN", "")
    except (OSError, UnicodeError):
        raise InputError("cannot read Ray's token from the file given. (--token-file)") from None
    cluster = Cluster(address, token.strip())
    job_id = cluster.submit(text, job.stem, ship)
    if detach:
        typer.echo(job_id)
        return
    typer.echo(f"Submitted as {job_id}. Ctrl-C stops the job.", err=True)
    raise typer.Exit(cluster.follow(job_id))
