"""`tlstream predict`."""

import logging
import threading
from typing import Annotated, Any, Literal

import typer
from pydantic import BaseModel

from tlstream.cli.flags import parsed, with_flags
from tlstream.cli.terminal import OUT_FORMATS, StoreArgument, VersionOption
from tlstream.errors import InputError
from tlstream.io.files.open import ReadOptions, open_files
from tlstream.io.kafka.options import KafkaOptions

log = logging.getLogger("tlstream")


class Settings(BaseModel):
    read: ReadOptions = ReadOptions()
    kafka: KafkaOptions = KafkaOptions()


@with_flags(Settings)
def predict(
    store: StoreArgument,
    uris: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="The rows: files, folders or globs, or one kafka:// topic.")
    ],
    out: Annotated[
        str | None,
        typer.Option("--out", "-o", help=f"A {OUT_FORMATS} file, or a topic; by default CSV is printed."),
    ] = None,
    version: VersionOption = None,
    interval: Annotated[
        float | None, typer.Option(help="For regression, add `lower` and `upper` with this coverage, such as 0.9.")
    ] = None,
    until_caught_up: Annotated[
        bool, typer.Option("--until-caught-up", help="For a topic: stop at the offsets seen at the start.")
    ] = False,
    format: Annotated[
        Literal["arrow", "json"] | None,
        typer.Option(help="For a topic: the answers' format; by default Arrow for Arrow batches, and otherwise JSON."),
    ] = None,
    **flags: Any,
) -> None:
    """Predict each row of a file or a Kafka topic.

    A file's rows keep their order, and one that cannot be read gets an empty prediction. A topic is scored into
    another.

    Example: tlstream predict runs/wine new.csv -o predictions.csv
    """
    settings = parsed(Settings, flags)
    if not any(uri.startswith("kafka://") for uri in [*uris, out or ""]):
        if format:
            raise InputError("--format is for a topic's answers; a file's format comes from the name given to -o")
        _predict_files(store, uris, out, version, interval, settings.read)
    elif len(uris) == 1 and uris[0].startswith("kafka://") and out and out.startswith("kafka://"):
        _score_topic(store, (uris[0], out), version, settings.kafka, until_caught_up, format=format, interval=interval)
    else:
        raise InputError(
            "one topic is scored into another: tlstream predict STORE kafka://HOST:PORT/IN -o kafka://HOST:PORT/OUT. "
            "To send a file to a topic, use `tlstream feed`."
        )


def _predict_files(
    store: str, uris: list[str], out: str | None, version: int | None, interval: float | None, options: ReadOptions
) -> None:
    from tlstream.cli.overwriting import protect_inputs
    from tlstream.query.batch import predict_files
    from tlstream.runtime.planning.ids import id_prefixes
    from tlstream.store.models import load
    from tlstream.store.store import Store
    from tlstream.tables.output import write_tables

    files = [file for uri in uris for file in open_files(uri, options)]
    if out:
        protect_inputs(out, (file.name for file in files))
    opened = Store(store)
    write_tables(predict_files(load(opened, version), files, id_prefixes(opened, files, version), interval), out)


def _score_topic(
    store: str, uris: tuple[str, str], version: int | None, options: KafkaOptions, until_caught_up: bool, **how: Any
) -> None:
    from tlstream.io.kafka.topic import open_topic
    from tlstream.runtime.runner import stopping_on_signals
    from tlstream.serving.follower import Follower
    from tlstream.serving.scoring import Scoring
    from tlstream.store.store import Store

    rows, answers = (open_topic(uri, options) for uri in uris)
    if rows.label == answers.label and rows.survey() == answers.survey():
        raise InputError(f"the answers would go to the topic {rows.label!r} that they are read from; name another")
    models, stop = Follower(Store(store), version), threading.Event()
    # Copies of one command must agree on the name wherever they run, and however the store's path is spelt there.
    scoring = Scoring(models, rows, answers, options.group or f"tlstream-predict-{rows.label}-{answers.label}", **how)
    with models.following(), stopping_on_signals(stop):
        if models.served is None:
            raise InputError(str(models.problem))
        log.info("scoring %s into %s, as the group %s", rows.label, answers.label, scoring.group)
        scoring.run(stop, until_caught_up=until_caught_up)
    log.info("answered %s rows, and %s more with an error", f"{scoring.answered:,}", f"{scoring.refused:,}")
