"""A store's status in words."""

import time
from collections.abc import Iterator
from typing import Any

About = dict[str, Any]


def describe(about: About, store: str) -> Iterator[str]:
    pinned = " (pinned)" if about["pinned"] == about["version"] else ""
    lines = [("Version", f"{about['version']}{pinned}, {_ago(about['committed_at'])} old"), ("Rows", counts(about))]
    if job := about["job"]:
        message = f": {job['message']}" if job["message"] else ""
        lines.append(("Job", f"{job['state']}{message}; last heard from {_ago(job['heartbeat_at'])} ago"))
    if about["model"]:
        lines += _model(about["model"])
    for entry in about["inputs"]:
        lag = "" if entry["lag"] is None else f", {entry['lag']:,} messages behind"
        lines.append(("Inputs", f"{entry['role']} {entry['name']}: {entry['rows']:,} read{lag}"))
    if (labels := about["labels"]) and labels["waiting_rows"]:
        size, age = labels["waiting_bytes"] / 2**20, _ago(labels["oldest_waiting_at"])
        lines.append(("Waiting", f"{labels['waiting_rows']:,} rows can take a label ({size:,.1f} MB, {age} back)"))
    if labels and labels["received"]:
        lines.append(("Late labels", f"{labels['received']:,}, of which {labels['match_rate']:.1%} found their row"))
    lines += [("Left out", f"{name!r}: {why}") for name, why in about["left_out"].items()]
    lines += [("Note", warning) for warning in warnings(about, store)]
    before = None
    for heading, text in lines:
        yield f"{'' if heading == before else heading:13}{text}"
        before = heading
    yield from _versions(about)


def counts(about: About) -> str:
    return "{source:,} source rows, {target:,} target rows, {labelled:,} labelled, {rejected:,} rejected".format(
        **about["rows"]
    )


def warnings(about: About, store: str) -> Iterator[str]:
    """What the owner should look into."""
    for reason, count in list(about["rejects"].items())[:5]:
        yield f"{count:,} rejected: {reason}"
    if about["rejects"]:
        yield f"to see where: tlstream status {store} --rejects"
    if (labels := about["labels"]) and labels["pending"]:
        hint = "" if labels["matched"] else "; if the ids are a column of the target, name it with --id, in a new store"
        yield f"{labels['pending']:,} late labels have found no row with their id yet{hint}"
    for jump in about["missing_jumps"]:
        yield "{column!r} is missing in {recent:.0%} of recent rows, against {usual:.0%} before".format(**jump)
    if about["pinned"] not in (None, about["versions"][-1]["version"]):
        yield f"queries are answered by the pinned version {about['pinned']}; to undo: tlstream pin {store} latest"


def _figure(value: float | None, metric: str) -> str:
    return "-" if value is None else f"{value:.1%}" if metric == "accuracy" else f"{value:.4g}"


def _model(model: About) -> Iterator[tuple[str, str]]:
    score, metric = model["score"] or {}, model["metric"]
    heading = "Accuracy" if metric == "accuracy" else "Mean error"
    if score.get("value") is None:
        yield heading, "not known until target labels arrive"
    else:
        low, high = (_figure(end, metric) for end in score["interval"] or (None, None))
        rows = f"{score['rows']:,} rows scored before they were learned"
        yield heading, f"{_figure(score['value'], metric)} (95% interval {low} to {high}), on {rows}"
        guess = "always the commonest class" if metric == "accuracy" else "always the mean"
        rivals = {"source_only": "source only", "target_only": "target only", "baseline": guess}
        yield heading, ", ".join(f"{name} {_figure(score[key], metric)}" for key, name in rivals.items())
    if copies := model.get("copies"):
        yield "Copies", f"{copies:,} labels only repeat another row and its label; each such row is learned once"
    if rare := model["rare"]:
        shares = ", ".join(
            f"{key.replace('_', ' ')} {_figure(rare[key], 'accuracy')}"
            for key in ("precision", "recall", "average_precision")
        )
        few = f"too few labelled rows ({rare['positives']}) to score it"
        yield "Rare class", f"{rare['class']}: {shares if rare['enough'] else few}"
    if model["experts"]:
        heaviest = sorted(model["experts"].items(), key=lambda expert: -expert[1])
        yield "Experts", ", ".join(f"{name} {weight:.0%}" for name, weight in heaviest)
    for name, source in model["sources"].items():
        facts = [f"{source['rows']:,} rows", f"weight {_figure(source['weight'], 'accuracy')}"]
        if source["effective_rows"] is not None:
            facts.append(f"MMD {source['mmd_before']:.3g} before KMM and {source['mmd_after']:.3g} after")
            facts.append(f"{source['effective_rows']:,.0f} effective rows")
        if source["overlap"] is False:
            facts.append("hardly overlaps the target")
        yield "Sources", f"{name}: {', '.join(facts)}"
    if (drift := model["drift"])["events"]:
        state = "the target is moving, and the model follows it" if drift["detected"] else "none now"
        times = "once" if drift["events"] == 1 else f"{drift['events']} times"
        yield "Drift", f"{state}; seen {times}, last at target row {drift['last_at_row']:,}"


def _versions(about: About) -> Iterator[str]:
    """The last version of each run and minute, and the newest few. `--json` has them all."""
    versions, metric = about["versions"], (about["model"] or {}).get("metric", "")
    last = {(entry["epoch"], entry["committed_at"] // 60): entry["version"] for entry in versions}
    shown = {*last.values(), about["pinned"], *(entry["version"] for entry in versions[-10:])}
    yield ""
    yield f"{'Version':>7}  {'Committed':19}  {'Labels':>9}  {'Score':>7}"
    for entry in versions:
        if entry["version"] in shown:
            at = time.strftime("%F %T", time.localtime(entry["committed_at"]))
            pinned = "  pinned" if entry["version"] == about["pinned"] else ""
            yield f"{entry['version']:7}  {at}  {entry['labelled']:9,}  {_figure(entry['score'], metric):>7}{pinned}"


def _ago(moment: float) -> str:
    seconds = max(0, time.time() - moment)
    length, unit = next(
        pair
        for pair in ((86_400, "days"), (3600, "h"), (60, "min"), (1, "s"))
        if seconds >= 2 * pair[0] or pair[0] == 1
    )
    return f"{seconds / length:.0f} {unit}"
