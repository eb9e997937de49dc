"""Command-line flags made from a settings model, so that each setting is declared once."""

import inspect
from collections.abc import Callable, Collection, Iterator
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import typer
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from tlstream.errors import InputError

Command = TypeVar("Command", bound=Callable[..., None])
Model = TypeVar("Model", bound=BaseModel)

UNPREFIXED = "read"
"""The table whose flags do not start with its name: --delimiter, not --read-delimiter."""

PAIRS = {"types": "COLUMN=KIND", "costs": "CLASS=N"}
"""How the entries of a setting that is a table are written. Its flag takes one entry, so it is in the singular."""


class Setting(NamedTuple):
    table: str | None
    name: str
    field: FieldInfo

    @property
    def parameter(self) -> str:
        return self.name if self.table in (None, UNPREFIXED) else f"{self.table}_{self.name}"

    @property
    def flag(self) -> str:
        return "--" + (self.parameter.removesuffix("s") if self.is_pairs else self.parameter).replace("_", "-")

    @property
    def is_pairs(self) -> bool:
        return get_origin(_plain(self.field.annotation)) is dict


def settings_of(model: type[BaseModel]) -> Iterator[Setting]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from (Setting(name, *entry) for entry in type(field.default).model_fields.items())
        else:
            yield Setting(None, name, field)


def with_flags(model: type[BaseModel], only: Collection[str] | None = None) -> Callable[[Command], Command]:
    """Replace a command's `**flags` with one option for each setting, or `only` for these settings and tables.

    `given` reads them back.
    """

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        options = [
            _option(setting)
            for setting in settings_of(model)
            if only is None or (setting.table or setting.name) in only
        ]
        command.__signature__ = inspect.Signature(own + options)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own + options}
        return command

    return decorate


def _option(setting: Setting) -> inspect.Parameter:
    field, kind = setting.field, _plain(setting.field.annotation)
    text = field.description or ""
    if not field.is_required() and field.default not in (None, [], (), {}, False) and not setting.is_pairs:
        text += f" Default: {field.default}."
    flag = f"{setting.flag}/--no-{setting.flag[2:]}" if kind is bool and field.default is not False else setting.flag
    kind, metavar = (list[str], PAIRS.get(setting.name, "KEY=VALUE")) if setting.is_pairs else (kind, None)
    option = typer.Option(flag, help=text, metavar=metavar, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(setting.parameter, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _plain(kind: Any) -> Any:
    """A type without None and without pydantic's constraints."""
    parts = get_args(kind)
    if type(None) in parts or get_origin(kind) is Annotated:
        return _plain(parts[0])
    if ... in parts:
        return list[parts[0]]  # type: ignore[valid-type]
    return tuple[*map(_plain, parts)] if get_origin(kind) is tuple else kind  # type: ignore[misc]


def given(model: type[BaseModel], flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, in the shape of the model."""
    values: dict[str, Any] = {}
    for setting in settings_of(model):
        if (value := flags.get(setting.parameter)) not in (None, [], ()):
            value = _pairs(setting, value) if setting.is_pairs else value
            (values.setdefault(setting.table, {}) if setting.table else values)[setting.name] = value
    return values


def _pairs(setting: Setting, entries: list[str]) -> dict[str, str]:
    """The last equals sign divides an entry, since a column or a class such as `<=50K` may hold one."""
    pairs: dict[str, str] = {}
    for entry in entries:
        name, _, value = entry.rpartition("=")
        if not (name and value):
            raise InputError(f"{setting.flag} takes {PAIRS.get(setting.name, 'KEY=VALUE')}, not {entry!r}")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{setting.flag} gives {name!r} both {pairs[name]} and {value}; keep one")
    return pairs


def parsed(model: type[Model], flags: dict[str, Any]) -> Model:
    try:
        return model(**given(model, flags))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"the setting {'.'.join(map(str, fault['loc']))!r} is wrong: {fault['msg']}") from None
