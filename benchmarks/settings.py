"""Write the table in docs/settings.md from the declaration of the settings. This suite measures nothing."""

from benchmarks.figures import publish, table
from tlstream.cli.flags import settings_of
from tlstream.runtime.planning.settings import DEFINING, KEPT, Job


def reference():
    rows = []
    for setting in settings_of(Job):
        field = setting.field
        key = f"{setting.table}.{setting.name}" if setting.table else setting.name
        default = (
            "required" if field.is_required() else "" if field.default in (None, [], (), {}) else f"`{field.default}`"
        )
        fixed = "fixed" if (setting.table or setting.name) in DEFINING else "kept" if key in KEPT else ""
        rows.append((f"`{key}`", f"`{setting.flag}`", default.replace("False", "false"), fixed, field.description))
    return table(["Key", "Flag", "Default", "Between runs", "Meaning"], rows)


def run(data):
    publish("settings", reference())
