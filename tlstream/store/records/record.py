"""How a record is declared, and bound to the class that works with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from inspect import get_annotations
from pkgutil import resolve_name
from typing import Any, ClassVar

from tlstream.errors import InputError

RECORDS: dict[str, type["Record"]] = {}
"""Every record, by its stored name."""
_BOUND: dict[str, type["Record"]] = {}


@dataclass(frozen=True)
class Field:
    meaning: str
    attribute: str
    optional: bool
    type: str = ""


def field(meaning: str, attribute: str = "", *, optional: bool = False) -> Any:
    """A field that holds `attribute`, by default the one of its own name. An `optional` one may be absent."""
    return Field(meaning, attribute, optional)


class Record:
    """What is stored of one class. The record's name and its fields' names are the format, and never change.

    `binds` names the class, as "module:Class", which is imported only when such a record is read. To move or rename
    the class, change `binds`; to rename an attribute, change its field's `attribute`. Attributes that are `unstored`,
    and each `functools.cached_property`, are left out. A record without `binds` only lends its fields to others.
    """

    binds: ClassVar[str]
    unstored: ClassVar[frozenset[str]] = frozenset()
    fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls, binds: str = "", unstored: tuple[str, ...] = ()) -> None:
        cls.unstored = cls.unstored.union(unstored)
        cls.fields = {name: each for base in cls.__bases__ for name, each in getattr(base, "fields", {}).items()}
        for name, annotation in get_annotations(cls).items():
            declared = vars(cls)[name]
            cls.fields[name] = replace(declared, attribute=declared.attribute or name, type=annotation)
        if binds:
            cls.binds = binds
            RECORDS[cls.__name__] = _BOUND[binds] = cls

    @classmethod
    def take(cls, instance: object) -> dict[str, Any]:
        """An object's fields. Its attributes must be just those of the record, or something would be lost."""
        held = dict(vars(instance))
        values = {name: held.pop(each.attribute) for name, each in cls.fields.items() if each.attribute in held}
        extra = [name for name in held if name not in cls.unstored and not _is_derived(instance, name)]
        if extra or cls._lacking(values):
            faults = [f"has the attribute {name!r}, which its record lacks" for name in extra]
            faults += [f"lacks the attribute {cls.fields[name].attribute!r}" for name in cls._lacking(values)]
            raise InputError(
                f"this {type(instance).__name__} cannot be stored: it {' and '.join(faults)}. "
                f"Its record is {cls.__module__}.{cls.__name__}"
            )
        return values

    @classmethod
    def build(cls, values: Mapping[str, Any]) -> Any:
        """The object that has these fields. None of its class's code runs."""
        if wrong := [*sorted(values.keys() - cls.fields.keys()), *cls._lacking(values)]:
            raise InputError(f"the snapshot is damaged: its {cls.__name__} record is wrong in the field {wrong[0]!r}")
        instance: Any = object.__new__(_resolve(cls.binds))
        vars(instance).update({cls.fields[name].attribute: value for name, value in values.items()})
        return instance

    @classmethod
    def _lacking(cls, values: Mapping[str, Any]) -> list[str]:
        return [name for name, each in cls.fields.items() if name not in values and not each.optional]


_resolve = cache(resolve_name)


def _is_derived(instance: object, attribute: str) -> bool:
    return isinstance(getattr(type(instance), attribute, None), cached_property)


def record_of(instance: object) -> type[Record]:
    cls = type(instance)
    if record := _BOUND.get(f"{cls.__module__}:{cls.__qualname__}"):
        return record
    raise InputError(f"a {cls.__name__} cannot be stored: a snapshot holds only tlstream's own estimators")


def build(name: str, values: Mapping[str, Any]) -> Any:
    if name not in RECORDS:
        raise InputError(f"the snapshot holds a {name!r}, which this tlstream does not know; upgrade it")
    return RECORDS[name].build(values)
