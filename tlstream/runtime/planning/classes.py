"""Settings that name a class."""

import difflib
from typing import Any

import pyarrow as pa

from tlstream.errors import InputError
from tlstream.runtime.planning.settings import Job
from tlstream.tables.schema import Schema


def class_named(schema: Schema, text: str, flag: str) -> Any:
    """The class as labels are encoded, however the user has spelled it."""
    if schema.task != "classify":
        raise InputError(f"{flag} names a class, and this job's task is to regress (--task)")
    encoded = schema.encode(pa.table({schema.labels[0]: [text]}))
    if not encoded.labelled[0]:
        raise InputError(f"{text!r} cannot be a class of {schema.labels[0]!r} ({flag})")
    return encoded.y[0].item()


def named_classes(job: Job, schema: Schema) -> list[tuple[Any, str, str]]:
    """Each class in the settings: as it is encoded, as it was given, and by which flag."""
    named = [(text, "--cost") for text in job.costs] + [(job.unlabelled_as, "--unlabelled-as")]
    return [(class_named(schema, text, flag), text, flag) for text, flag in named if text]


def unknown_class(job: Job, schema: Schema, known: set[Any]) -> str | None:
    """What to say if the settings name a class that is not among those `known`."""
    for label, text, flag in named_classes(job, schema):
        if label not in known:
            spelled = sorted(map(schema.label_text, known))
            near = difflib.get_close_matches(text, spelled, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"It has {', '.join(map(repr, spelled[:10]))}."
            return f"{schema.labels[0]!r} has no class {text!r}. {hint} ({flag})"
    return None
