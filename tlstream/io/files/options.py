"""What a user can say about text files where their content leaves a doubt."""

import codecs
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


class ReadOptions(BaseModel):
    """How to read text files and workbooks. What is not given is taken from each file's first lines."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    delimiter: str | None = Field(
        None, description="What separates the cells of a CSV file: a character, tab or space."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of a CSV file.")
    header: bool | None = Field(None, description="Whether a CSV file's first row names its columns.")
    skip_lines: int | None = Field(None, ge=0, description="How many lines stand above a CSV file's table.")
    short_rows: bool | None = Field(None, description="Whether a CSV file's rows may leave out their empty last cells.")
    sheet: str | None = Field(None, description="The sheet of a workbook; by default the first that holds anything.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read a date such as 01/02/2024.")
    missing: tuple[str, ...] = Field(
        (), description="A further spelling of a missing value in CSV files, such as -999."
    )
    encoding: str = Field("utf-8", description="The encoding of text files, such as cp1252 or utf-16.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        given = _NAMED.get(given or "", given)
        if given is not None and (len(given.encode()) != 1 or given in '"\r\n\0'):
            raise ValueError("must be one ASCII character, or tab or space")
        return given

    @field_validator("encoding")
    @classmethod
    def _known(cls, given: str) -> str:
        try:
            "".encode(given)
        except LookupError:
            raise ValueError(f"{given!r} is not a text encoding; try utf-8, cp1252 or utf-16") from None
        return codecs.lookup(given).name
