"""A store's status for a terminal, in the report's sentences."""

import time
from collections.abc import Iterator
from typing import Any

from tlstream.report import details
from tlstream.report.answers import answers
from tlstream.report.facts import Facts
from tlstream.report.notices import before_first_version, notices
from tlstream.report.phrases import age, percent, show

About = dict[str, Any]
Line = tuple[str, str | None]

LISTED_SITES, NEWEST_VERSIONS = 10, 10
"""So that a status fits a screen. `--sites` and `--json` have the rest."""


def describe(about: About, store: str) -> Iterator[str]:
    status = Facts.of(about)
    if status["version"] is None:
        headline, step = before_first_version(status, store)
        yield headline
        yield from _table([*_job(status), ("Next", str(step))])
        return
    for answer in answers(status):
        yield f"{answer.question}  {answer.short}"
        yield from (f"  {text}" for text in (answer.sentence, answer.evidence) if text)
    yield ""
    pinned = " (pinned)" if status["pinned"] == status["version"] else ""
    yield from _table(
        [
            *(("Warning", line) for line in warnings(status, store)),
            ("Version", f"{status['version']}{pinned}, {age(status['committed_at'])} old"),
            ("Rows", counts(status)),
            *_job(status),
            *_model(status["model"] or Facts(), store),
            *_inputs(status),
        ]
    )
    yield ""
    yield from _versions(status)


def counts(about: About) -> str:
    return "{source:,} source rows, {target:,} target rows, {labelled:,} labelled, {rejected:,} rejected".format(
        **about["rows"]
    )


def warnings(about: About, store: str) -> Iterator[str]:
    """What the owner should look into."""
    return map(str, notices(Facts.of(about), store))


def _table(lines: list[Line]) -> Iterator[str]:
    before = None
    for heading, text in lines:
        if text:
            yield f"{'' if heading == before else heading:13}{text}"
            before = heading


def _job(status: Facts) -> Iterator[Line]:
    if job := status["job"]:
        message = f": {job['message']}" if job["message"] else ""
        yield "Job", f"{job['state']}{message}; last heard from {age(job['heartbeat_at'])} ago"


def _model(model: Facts, store: str) -> Iterator[Line]:
    if summary := details.sites(model):
        yield "Sites", f"{summary} To list every site: tlstream status {store} --sites"
    for site in details.sites_to_watch(model)[:LISTED_SITES]:
        facts = f"{site['rows']:,} rows, {site['labels']:,} labelled"
        if site["score"] is not None:
            facts += f", {model['metric'].replace('_', ' ')} {show(site['score'], model['metric'])}"
        yield "Sites", f"{site['site']}: {details.site_reasons(site)} ({facts}, drift {site['drift']:.2f})"
    yield "Rare class", details.rare_class(model)
    yield "Costs", details.costs(model)
    yield "Intervals", details.intervals(model)
    yield "Changed", details.changed(model)
    yield "Drift", details.drift(model)
    yield "Copies", details.copies(model)
    heaviest = sorted((model["experts"] or {}).items(), key=lambda expert: -expert[1])
    yield "Experts", ", ".join(f"{name} {percent(weight)}" for name, weight in heaviest if weight)
    for name, source in (model["sources"] or {}).items():
        facts = f"{source['rows']:,} rows, weight {percent(source['weight'])}"
        if source["effective_rows"] is not None:
            facts += f"; reweighting takes its distance from the target from {source['mmd_before']:.2g} to "
            facts += f"{source['mmd_after']:.2g}, and leaves it worth {source['effective_rows']:,.0f} rows"
        yield "Sources", f"{name}: {facts}"
    yield "Sources", details.overlap(model)


def _inputs(status: Facts) -> Iterator[Line]:
    for entry in status["inputs"]:
        lag = "" if entry["lag"] is None else f", {entry['lag']:,} messages behind"
        yield "Inputs", f"{entry['role']} {entry['name']}: {entry['rows']:,} read{lag}"
    if (labels := status["labels"]) and labels["waiting_rows"]:
        size, oldest = labels["waiting_bytes"] / 2**20, age(labels["oldest_waiting_at"])
        yield "Waiting", f"{labels['waiting_rows']:,} rows can take a label ({size:,.1f} MB, {oldest} back)"
    yield "Late labels", details.late_labels(status)
    yield "Late labels", details.assumed_labels(status)
    yield "Repeated ids", details.repeated_rows(status)
    yield from (("Left out", f"{name!r}: {why}") for name, why in details.left_out(status))


def _versions(status: Facts) -> Iterator[str]:
    """The last version of each run and minute, and the newest few. `--json` has them all."""
    versions, metric = status["versions"], (status["model"] or Facts())["metric"]
    last = {(entry["epoch"], entry["committed_at"] // 60): entry["version"] for entry in versions}
    shown = {*last.values(), status["pinned"], *(entry["version"] for entry in versions[-NEWEST_VERSIONS:])}
    yield f"{'Version':>7}  {'Committed':19}  {'Labels':>9}  {'Score':>7}"
    for entry in versions:
        if entry["version"] in shown:
            at = time.strftime("%F %T", time.localtime(entry["committed_at"]))
            pinned = "  pinned" if entry["version"] == status["pinned"] else ""
            yield f"{entry['version']:7}  {at}  {entry['labelled']:9,}  {show(entry['score'], metric):>7}{pinned}"
