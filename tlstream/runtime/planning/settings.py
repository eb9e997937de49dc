"""A job's settings. The job file, the flags of `run` and docs/settings.md all come from this one declaration."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from tlstream.errors import InputError
from tlstream.io.files.open import ReadOptions
from tlstream.io.kafka.options import KafkaOptions

Names = Annotated[
    list[str], BeforeValidator(lambda given: list(map(str, given if isinstance(given, list | tuple) else [given])))
]
Text = Annotated[str, BeforeValidator(lambda given: str(given) if isinstance(given, int | float) else given)]
"""A class may be written as a number or a boolean in a job file."""

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds(duration: str) -> float:
    """
    >>> seconds("30d"), seconds("1h 30m")
    (2592000.0, 5400.0)
    """
    term = rf"(\d+(?:\.\d+)?) *([{''.join(SECONDS_IN)}]) *"
    if not re.fullmatch(f"(?:{term})+", duration):
        raise ValueError("give a number and a unit, such as 90s, 15m, 12h, 30d or 2w")
    return sum(float(count) * SECONDS_IN[unit] for count, unit in re.findall(term, duration))


def _checked_duration(duration: str) -> str:
    seconds(duration)
    return duration


Duration = Annotated[Text, AfterValidator(_checked_duration)]


class MatrixOptions(BaseModel):
    """The settings of the matrix learners."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    shape: tuple[PositiveInt, PositiveInt] | None = Field(None, description="Rows and columns that a record folds to.")
    ridge: float = Field(0.1, gt=0, description="The weight c of the ridge term.")
    between: float = Field(0.1, ge=0, description="The weight λ of the between-class term.")
    n_clusters: PositiveInt = Field(3, description="The clusters k in each class.")


class Job(BaseModel):
    """What to read, what to learn from it, and where to keep the result."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    source: Names = Field([], description="Labelled rows from the old place: a file, folder, glob or kafka:// topic.")
    target: Names = Field([], description="Rows from the new place, few or none of them labelled.")
    labels: Names = Field([], description="Late labels: records with a target row's id and its label.")
    store: str = Field(description="The folder or s3:// prefix for snapshots. A job resumes from what is there.")
    label: Names = Field([], description="The column to predict. Several mean regression with several outputs.")
    id: str | None = Field(None, description="The column that identifies a row; by default its input and position.")
    task: Literal["classify", "regress"] | None = Field(None, description="By default, inferred from the labels.")
    features: Names = Field([], description="The only columns to learn from; by default every usable one.")
    ignore: Names = Field([], description="Columns to leave out.")
    types: dict[str, Literal["number", "category", "date", "duration"]] = Field(
        {}, description="How to read a column: COLUMN=number, category, date or duration; by default from its values."
    )
    site: str | None = Field(None, description="A column that says which of many new places a row is from.")
    incumbent: Names = Field([], description="The column of an existing model's scores; with many classes, one each.")
    costs: dict[str, PositiveFloat] = Field({}, description="What it costs to miss a class: CLASS=N; 1 for the others.")
    repeated_ids: Literal["new", "replace"] = Field(
        "new", description="Whether an id that comes again with other features is a new row, or mends the earlier one."
    )
    unlabelled_as: Text | None = Field(None, description="The class of a row that gets no label in time.")
    after: Duration | None = Field(None, description="How long a row waits for that, such as 12h or 30d.")
    domain: str | None = Field(None, description="A column that says which place a row is from.")
    target_domain: Names = Field([], description="The values of the domain column that mark target rows.")
    source_domain: Names = Field([], description="The values that mark source rows; by default all the others.")
    C: float | None = Field(None, gt=0, description="The source SVM's C; by default from a quick search.")
    gamma: float | None = Field(None, gt=0, description="The source SVM's gamma, on scaled columns; likewise.")
    budget: PositiveInt | None = Field(None, description="The most support vectors that the source SVM may keep.")
    learner: Literal["blend", "matmhks", "cbcmatmhks"] = Field("blend", description="The model that answers.")
    seed: int = Field(0, ge=0, lt=2**32, description="The seed of every random choice.")
    workers: PositiveInt | None = Field(
        None, description="Shard actors; by default one for each CPU, up to 8, and threads for small files."
    )
    address: str | None = Field(
        None, description="A Ray cluster to join (HOST:PORT or auto); by default RAY_ADDRESS, else this machine."
    )
    until_caught_up: bool = Field(False, description="Stop at the Kafka offsets seen at the start.")
    from_version: PositiveInt | None = Field(None, description="Go back to this version, offsets too, and learn on.")
    waiting_mb: float = Field(
        512, gt=0, description="Disk for rows that wait for labels, and as much for each log of labels."
    )
    max_rejected: float = Field(
        0.95, gt=0, le=1, description="Stop when more than this share of an input is rejected; 1 never stops."
    )
    read: ReadOptions = ReadOptions()
    kafka: KafkaOptions = KafkaOptions()
    matrix: MatrixOptions = MatrixOptions()

    @property
    def waiting_bytes(self) -> float:
        return self.waiting_mb * 2**20

    @property
    def consumer_group(self) -> str:
        return self.kafka.group or f"tlstream-{os.path.basename(os.path.abspath(self.store))}"


DEFINING = {
    *("label", "id", "task", "features", "ignore", "domain", "target_domain", "source_domain"),
    *("types", "site", "incumbent"),
    *("C", "gamma", "budget", "learner", "matrix", "seed"),
}
"""The settings that a store is bound to. The others may change from run to run."""
KEPT = {"costs", "repeated_ids", "unlabelled_as", "after", "waiting_mb"}
"""The settings that hold until a run is given others."""


def read_job(path: Path | None, given: dict[str, Any] | None = None) -> Job:
    """The settings in a job file, overridden by `given`. Paths in the file are relative to its folder."""
    values = _read_file(path) if path else {}
    for name, value in (given or {}).items():
        table = values.get(name)
        values[name] = table | value if isinstance(table, dict) else value
    try:
        job = Job(**values)
    except ValidationError as error:
        raise InputError(_explain(error)) from None
    if bool(job.domain) != bool(job.target_domain):
        raise InputError("--domain names a column and --target-domain the target's value in it; give both")
    return job


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the job file {path}: {error.strerror}") from None
    except ValueError as error:
        hint = ". Give an input with --source or --target; for several, repeat the flag, or put a glob in quotes"
        hint = "" if path.suffix == ".toml" else hint
        raise InputError(f"{path} is not a TOML job file: {error}{hint}") from None

    def anchor(uri: Any) -> Any:
        if isinstance(uri, list):
            return [anchor(each) for each in uri]
        local = isinstance(uri, str) and "://" not in uri
        return os.path.join(path.parent, os.path.expanduser(uri)) if local else uri

    for name in values.keys() & {"source", "target", "labels", "store"}:
        values[name] = anchor(values[name])
    if isinstance(kafka := values.get("kafka"), dict):
        kafka.update({name: anchor(value) for name, value in kafka.items() if name.endswith("_file")})
    return values


def _explain(error: ValidationError) -> str:
    fault = max(error.errors(), key=lambda fault: fault["type"] == "extra_forbidden")
    name = ".".join(str(step) for step in fault["loc"])
    if fault["type"] == "missing":
        return f"the setting {name!r} is required; give --{name} or put it in the job file"
    if fault["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, Job.model_fields, 1)
        return f"there is no setting {name!r}." + (f" Did you mean {near[0]!r}?" if near else "")
    return f"the setting {name!r} is wrong: {fault['msg']}"


def defining(job: Job) -> dict[str, Any]:
    return job.model_dump(mode="json", include=DEFINING)


def resumed(job: Job, before: dict[str, Any]) -> Job:
    """`job` with the defining settings of its store. One that is given and differs is an error."""

    def comparable(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key.casefold(): item for key, item in value.items()}
        if isinstance(value, list):
            items = [item.casefold() for item in value]
            return items if name in ("label", "incumbent") else sorted(items)
        return value.casefold() if isinstance(value, str) else value

    before = defining(Job(store=job.store)) | before
    for name, value in defining(job).items():
        if name in job.model_fields_set and comparable(name, value) != comparable(name, before[name]):
            was = "not set" if before[name] in (None, [], {}) else repr(before[name])
            raise InputError(
                f"{job.store} belongs to a different job: there {name} is {was}, and here it is {value!r}. "
                "A store keeps that setting for life: use another --store, or the same setting."
            )
    return Job(**job.model_dump() | before)
