"""A stored model holds every setting that it answers by, so a later release may tune any constant."""

import pkgutil
from importlib import import_module
from types import FunctionType

import numpy as np
import pytest
from numba.extending import is_jitted

import tlstream
from tlstream.kernels import compiled

DEFINITIONS = {
    "store.store": ["FORMAT"],
    "tables.kinds": ["NUMBER", "CATEGORY", "SITE", "INCUMBENT", "TIME", "_LOWEST_HASH"],
    "tables.encoders.dates": ["DAY", "YEAR"],
    "tables.encoders.durations": ["_SECONDS"],
    "tables.values": ["TICKS"],
    "kernels.kernel": ["KINDS"],
    "transfer.sites.effects": ["LABELS", "SCORED", "LOSS", "RELIABILITY", "WEIGHTS"],
}
"""Codes, column numbers and units of time. They say what stored values mean, so they are part of the format."""


def changed(value, factor):
    """Another value of the same sort, or None if `value` is neither a number nor a collection of numbers."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return type(value)(value * factor + (isinstance(value, int) or not value))
    if type(value) in (tuple, list, dict) and value:
        items = [changed(item, factor) for item in (value.values() if isinstance(value, dict) else value)]
        if None not in items:
            return dict(zip(value, items, strict=True)) if isinstance(value, dict) else type(value)(items)
    return None


def compiled_source(member):
    """The Python function behind a compiled one."""
    if isinstance(member, FunctionType) and member.__code__.co_filename == compiled.__file__:
        return getattr(member, "__wrapped__", None)
    return member.py_func if is_jitted(member) else None


def constants():
    """Every module and name of a numeric constant, wherever it has been imported to.

    Those that compiled code reads are left out: the machine code on disk would keep their old values, or the new.
    """
    names = [each.name for each in pkgutil.walk_packages(tlstream.__path__, "tlstream.")]
    modules, fixed = [import_module(name) for name in names if not name.endswith("__main__")], set()
    for home, defined in DEFINITIONS.items():
        fixed |= {(name, id(vars(import_module(f"tlstream.{home}"))[name])) for name in defined}
    for module in modules:
        for source in filter(None, map(compiled_source, vars(module).values())):
            fixed |= {(name, id(source.__globals__.get(name))) for name in source.__code__.co_names}
    return [
        (module, name)
        for module in modules
        for name, value in vars(module).items()
        if changed(value, 1) is not None and (name, id(value)) not in fixed
    ]


def answers(stores):
    said = {}
    for kept in (kept for kept in stores if kept.answered):
        name, model = kept.folder.name, tlstream.load(kept.store, kept.store.latest())
        said[name] = kept.answers(model)
        if hasattr(model, "predict_interval"):
            said[name, "interval"] = model.predict_interval(kept.rows)
        for expert_name, expert in getattr(model, "experts_", {}).items():
            said[name, expert_name] = getattr(expert, "predict_proba" if hasattr(model, "classes_") else "predict")(
                kept.rows
            )
    return said


@pytest.mark.parametrize("factor", [0.2, 3])
def test_changing_every_constant_changes_no_answer(current, factor):
    before, everything = answers(current), constants()

    def differing(some):
        with pytest.MonkeyPatch.context() as patch:
            for module, name in some:
                patch.setattr(module, name, changed(getattr(module, name), factor))
            try:
                now = answers(current)
            except Exception as error:
                return [repr(error)]
        # Rows go in chunks of other sizes, and so round otherwise.
        return [key for key in before if not np.allclose(now[key], before[key], rtol=1e-4, atol=1e-4, equal_nan=True)]

    def culprits(some):
        if not (found := differing(some)):
            return {}
        if len(some) == 1:
            return {f"{some[0][0].__name__}.{some[0][1]}": found}
        return culprits(some[: len(some) // 2]) | culprits(some[len(some) // 2 :]) or {"several together": found}

    assert len(everything) > 300
    assert not culprits(everything)
