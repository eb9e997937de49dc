"""Write the list of records in docs/snapshots.md from their declarations. This suite measures nothing."""

import re

from benchmarks.figures import publish, table
from tlstream.store.records import GROUPS
from tlstream.store.records.record import RECORDS


def reference():
    sections, named = [], _named_sorts()
    for group in GROUPS:
        rows = []
        for name, record in RECORDS.items():
            if record.__module__ == group.__name__:
                sorts = [base.__name__ for base in record.__mro__[1:] if base.__name__ in named]
                rows.append((f"**{name}**", ", ".join(sorts), f"**{record.__doc__}**"))
                for field_name, field in record.fields.items():
                    kind = field.type.replace(" | ", " or ") + " (optional)" * field.optional
                    rows.append((f"`{field_name}`", kind, field.meaning))
        title = group.__name__.rpartition(".")[2].capitalize().replace("Svm", "SVM")
        sections.append(f"### {title}\n\n{group.__doc__}\n\n{table(['Record and fields', 'Type', 'Holds'], rows)}")
    return "\n\n".join(sections)


def _named_sorts():
    """The types that fields name, among which are those that stand for several records, such as `Expert`."""
    text = " ".join(field.type for record in RECORDS.values() for field in record.fields.values())
    return set(re.findall(r"\w+", text))


def run(data):
    publish("records", reference())


if __name__ == "__main__":
    run(None)
