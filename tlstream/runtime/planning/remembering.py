"""The settings that a store hands on from one run to the next."""

import glob
import logging
import os
from typing import Any

from tlstream.errors import InputError
from tlstream.runtime.planning.settings import KEPT, Job

log = logging.getLogger("tlstream")

ROLES = ("source", "target", "labels")


def remembered(job: Job, before: dict[str, Any]) -> dict[str, Any]:
    """`before`, with what this run was given: each role's inputs, how to read them, and the kept settings."""
    given = job.model_dump(mode="json", exclude_unset=True)
    settings = before | {name: given[name] for name in given.keys() & KEPT}
    settings |= {role: list(map(_absolute, given[role])) for role in ROLES if given.get(role)}
    for table in given.keys() & {"read", "kafka"}:
        options = {name: _absolute(v) if v and name.endswith("_file") else v for name, v in given[table].items()}
        settings[table] = before.get(table, {}) | options
    if any(uri.startswith("kafka://") for role in ROLES for uri in given.get(role, ())):
        settings["until_caught_up"] = job.until_caught_up
    return settings


def recalled(job: Job, before: dict[str, Any]) -> Job:
    """`job` with the kept settings that it was not given; and if it names no input, with those last used."""
    given, settings = job.model_dump(exclude_unset=True), remembered(job, before)
    if any(given.get(role) for role in ROLES):
        settings = {name: settings[name] for name in settings.keys() & KEPT}
    else:
        settings |= {role: list(filter(_is_still_there, settings.get(role, []))) for role in ROLES}
        given = {name: value for name, value in given.items() if name not in (*ROLES, "read", "kafka")}
    job = Job(**settings | given)
    if bool(job.unlabelled_as) != bool(job.after) and job.unlabelled_as != "":
        raise InputError("--unlabelled-as names a class and --after how long a row waits for another label; give both")
    return job


def _absolute(uri: str) -> str:
    return uri if "://" in uri else os.path.abspath(os.path.expanduser(uri))


def _is_still_there(uri: str) -> bool:
    if not (there := "://" in uri or os.path.exists(uri) or any(glob.iglob(uri, recursive=True))):
        log.warning("%s, an input of an earlier run, is no longer there", uri)
    return there
