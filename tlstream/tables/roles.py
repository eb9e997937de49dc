"""What the user said the columns are for."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tlstream.errors import InputError
from tlstream.tables.encoders.sparse import LIBSVM_COLUMNS
from tlstream.tables.names import key, no_column, resolve

TYPES = ("number", "category", "date", "duration")
"""What the user may say that a column holds."""


@dataclass(frozen=True)
class Roles:
    """Columns by name or position. `features` and `ignore` also take a nested object's name, or a pattern like `f*`."""

    label: tuple[str, ...] = ()
    id: str | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    domain: str | None = None
    task: str | None = None
    site: str | None = None
    """It may be the `domain` too."""
    incumbent: tuple[str, ...] = ()
    types: dict[str, str] = field(default_factory=dict)
    """For a column or a pattern, one of `TYPES`. Such a column is never left out by a guess."""

    def resolved(self, names: list[str], labels_may_come_later: bool) -> "Roles":
        """The same roles, with each column spelled as in `names`."""

        def one(name: str, flag: str) -> str:
            if (found := resolve(str(name), names)) is None:
                raise no_column(name, names, "the input", flag)
            return found

        def several(patterns: tuple[str, ...], flag: str) -> tuple[str, ...]:
            found: list[str] = []
            exact = set(names)
            for pattern in map(str, patterns):
                if pattern in exact or resolve(pattern, names) is not None:
                    found.append(pattern if pattern in exact else one(pattern, flag))
                    continue
                forms = (key(pattern), f"{key(pattern)}.*")
                matches = [name for name in names if any(fnmatchcase(key(name), form) for form in forms)]
                found += [name for name in matches if name not in special] or [one(pattern, flag)]
            return tuple(dict.fromkeys(found))

        if self.task not in (None, "classify", "regress"):
            raise InputError(f"the task is {self.task!r}; it must be 'classify' or 'regress'")
        label = self.label or (("label",) if names == LIBSVM_COLUMNS else ())
        label = tuple(
            (resolve(name, names) or name) if labels_may_come_later else one(name, "--label") for name in label
        )
        row_id = None if self.id is None else one(self.id, "--id")
        domain = None if self.domain is None else one(self.domain, "--domain")
        site = None if self.site is None else one(self.site, "--site")
        incumbent = tuple(one(name, "--incumbent") for name in self.incumbent)
        special = [name for name in (*label, row_id, *{domain, site}, *incumbent) if name is not None]
        features, ignore = several(self.features, "--features"), several(self.ignore, "--ignore")
        types = {name: kind for pattern, kind in self.types.items() for name in several((pattern,), "--type")}
        for name in special:
            if special.count(name) > 1 or name in features:
                raise InputError(
                    f"the column {name!r} has two roles; give it one of label, id, domain, site, incumbent, feature"
                )
        for name, kind in types.items():
            if kind not in TYPES:
                raise InputError(f"the type of {name!r} is {kind!r}; it must be one of {', '.join(TYPES)} (--type)")
            if name in special:
                raise InputError(f"--type is for features, and {name!r} is not one; for a label, give --task")
        return Roles(label, row_id, features, ignore, domain, self.task, site, incumbent, types)

    def candidates(self, names: list[str]) -> list[str]:
        """The columns that may be features, in the table's order."""
        taken = {*self.label, self.id, self.domain, self.site, *self.incumbent, *self.ignore}
        chosen = set(self.features or names)
        return [name for name in names if name in chosen and name not in taken]
