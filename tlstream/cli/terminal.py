"""What the commands share in talking to a terminal."""

from typing import Annotated

import typer

OUT_FORMATS = ".csv, .tsv, .jsonl, .xlsx, .parquet or .arrow"

StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="A folder or s3:// prefix of snapshots.")]
VersionOption = Annotated[int | None, typer.Option(help="A kept version; by default the pinned one, else the latest.")]
OutOption = Annotated[
    str | None,
    typer.Option("--out", "-o", help=f"A {OUT_FORMATS} file; by default CSV is printed."),
]


def printable(line: str) -> str:
    r"""Spell out control characters, so that a name from the data cannot drive the terminal.

    >>> print(printable("red\x1b[2J"))
    red\x1b[2J
    """
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
