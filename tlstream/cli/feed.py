"""`tlstream feed`."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import pyarrow as pa
import typer
from pydantic import BaseModel

from tlstream.cli.flags import parsed, with_flags
from tlstream.io.files.open import FileInput, ReadOptions, open_files
from tlstream.io.kafka.options import KafkaAccess

log = logging.getLogger("tlstream")

NAMED_REASONS = 10
"""A file that is wrong throughout must not flood the terminal."""


class Settings(BaseModel):
    read: ReadOptions = ReadOptions()
    kafka: KafkaAccess = KafkaAccess()


@with_flags(Settings)
def feed(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, folder or glob, here or on s3://.")],
    topic: Annotated[str, typer.Argument(metavar="kafka://HOST:PORT/TOPIC", help="Where to send its rows.")],
    format: Annotated[
        Literal["arrow", "json"], typer.Option(help="Many rows in each message, which is far faster, or one.")
    ] = "arrow",
    rate: Annotated[float | None, typer.Option(help="Rows a second; by default as fast as they go.")] = None,
    create: Annotated[bool, typer.Option("--create", help="Make the topic if there is none.")] = False,
    partitions: Annotated[int, typer.Option(min=1, max=10_000, help="The partitions of a topic that is made.")] = 4,
    id: Annotated[
        str | None, typer.Option(help="A column of ids: kept as spelled, and each JSON message's key.")
    ] = None,
    **flags: Any,
) -> None:
    """Send a file's rows to a Kafka topic.

    Example: tlstream feed red.csv kafka://127.0.0.1:9092/red --create --rate 100
    """
    from tlstream.io.kafka.feed import feed as send

    settings = parsed(Settings, flags)
    tables = _tables(open_files(file, settings.read))
    rows = send(
        tables, topic, settings.kafka, format=format, rate=rate, create=create, partitions=partitions, id_name=id
    )
    log.info("sent %s rows to %s", f"{rows:,}", topic)


def _tables(files: list[FileInput]) -> Iterator[pa.Table]:
    for file in files:
        reasons: Counter[str] = Counter()
        first: dict[str, int] = {}
        for block in file.all_blocks():
            for reject in block.rejects:
                reasons[reject.reason] += 1
                first.setdefault(reject.reason, reject.position)
            yield block.table
        for reason, count in reasons.most_common(NAMED_REASONS):
            log.warning("left out %d of %s's records, the first at %d: %s", count, file.label, first[reason], reason)
