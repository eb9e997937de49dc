"""Prometheus metrics: the server's own, and the job's as the store tells them at each scrape."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tlstream.query.status import status as read_status
from tlstream.report import details
from tlstream.report.facts import Facts, is_biased, scored
from tlstream.serving.follower import Follower

Data = Mapping[str, Any]

READABLE = "1 if the store's status could be read"
REJECT_WINDOW = 300
"""Seconds: the five minutes over which alerts usually take a rate."""
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names the folder in which several workers add up their counts."""
JOB_STATES = ("starting", "running", "waiting", "stopped", "dead")
SCORES = {"blend": "value"} | {key: key for key in ("source_only", "no_labels", "target_only", "baseline", "incumbent")}
LABEL_TROUBLES = ("reused_ids", "ambiguous", "overtaken", "evicted_early", "lost_rows")
BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

log = logging.getLogger("tlstream.serving")


class Metrics:
    """One server's registry."""

    def __init__(self, follower: Follower) -> None:
        self.follower = follower
        self.registry = CollectorRegistry()
        shared = SHARED_FOLDER in os.environ
        registry = None if shared else self.registry
        self.requests = Counter("tlstream_http_requests", "Requests answered", ["route", "code"], registry=registry)
        self.seconds = Histogram(
            "tlstream_http_request_duration_seconds", "Time to answer", ["route"], buckets=BUCKETS, registry=registry
        )
        self.rows = Counter("tlstream_predicted_rows", "Rows predicted", registry=registry)
        self.labels = Counter("tlstream_posted_labels", "Labels accepted", registry=registry)
        if shared:
            MultiProcessCollector(self.registry)
        else:
            ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        served, problem = self.follower.served, self.follower.problem
        yield _metric("serving_version", "The version that answers", served and served.version)
        yield _metric(
            "serving_stale", "1 if an older version answers in the current one's place", bool(served and problem)
        )
        store = self.follower.store
        try:
            status = Facts.of(read_status(store))
            # The job learns on past a pin, and its counters must go on rising.
            newest = Facts.of(read_status(store, store.latest())) if status["pinned"] else status
        except Exception as error:  # A scrape matters most when the store is at fault.
            log.debug("no status for the metrics: %s", error)
            yield _metric("store_readable", READABLE, False)
            return
        yield _metric("store_readable", READABLE, True)
        yield _metric("version", "The store's current version", status["version"])
        yield _metric("pinned", "1 if the store is pinned", bool(status["pinned"]))
        yield from _job_metrics(newest["job"])
        if newest["version"]:
            yield from _input_metrics(newest)
        if status["model"]:
            yield from _model_metrics(status["model"])


class Timed:
    """Middleware that counts and times requests by the name of their route, so that paths cannot add series."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.requests, self.seconds = cache(metrics.requests.labels), cache(metrics.seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, code = time.perf_counter(), 500

        async def note(message: Message) -> None:
            nonlocal code
            code = message.get("status", code)
            await send(message)

        try:
            await self.app(scope, receive, note)
        finally:
            route = getattr(scope.get("endpoint"), "__name__", "none")
            self.requests(route, code).inc()
            self.seconds(route).observe(time.perf_counter() - started)


def reject_ratio(timeline: Sequence[Data]) -> float | None:
    """The share of records rejected over the last five minutes of commits.

    >>> reject_ratio([{"at": 0, "rows": 900, "rejected": 0}, {"at": 600, "rows": 975, "rejected": 25}])
    0.25
    """
    if not timeline:
        return None
    last = timeline[-1]
    first = next((p for p in reversed(timeline) if p["at"] <= last["at"] - REJECT_WINDOW), {"rows": 0, "rejected": 0})
    rejected = last["rejected"] - first["rejected"]
    return rejected / max(1, rejected + last["rows"] - first["rows"])


def _job_metrics(job: Data | None) -> Iterator[Metric]:
    if job:
        states = {state: state == job["state"] for state in JOB_STATES}
        yield _metric("job_heartbeat_timestamp_seconds", "When the job last showed life", job["heartbeat_at"])
        yield _metric("job_state", "1 for the job's state", states, "state")


def _input_metrics(status: Data) -> Iterator[Metric]:
    yield _metric("commit_timestamp_seconds", "When the latest version was committed", status["committed_at"])
    yield _metric("rows_total", "Rows read", status["rows"], "kind")
    yield _metric("reject_ratio", "Share of recent records rejected", reject_ratio(status["timeline"]))
    lags = {(each["name"], each["role"]): each["lag"] for each in status["inputs"]}
    yield _metric("input_lag_records", "Records not yet read", lags, "input", "role")
    yield _metric("missing_jumps", "Columns missing far more often than usual", len(status["missing_jumps"]))
    if labels := status["labels"]:
        yield _metric("labels_pending", "Late labels that have found no row", labels["pending"])
        yield _metric("label_match_ratio", "Share of late labels that found their row", labels["match_rate"])
        yield _metric("waiting_rows", "Rows kept for a late label", labels["waiting_rows"])
        yield _metric("labels_unlearned", "Posted labels that no job has learned yet", labels["posted_waiting"])
        troubles = {kind: labels[kind] for kind in LABEL_TROUBLES}
        yield _metric("label_troubles", "Rows and labels that the status warns of", troubles, "kind")


def _model_metrics(model: Facts) -> Iterator[Metric]:
    """No series is named after a site, so their number does not grow with the sites'."""
    if score := scored(model):
        scores = {(model["metric"], name): score[key] for name, key in SCORES.items()}
        yield _metric("score", "Score on held-out target labels", scores, "metric", "model")
        yield _metric("cost_per_row", "Mean cost of mistakes on held-out labels", score["cost_per_row"])
    yield _metric("labels_biased", "1 if the labels are not a fair sample of the target", is_biased(model))
    yield _metric("labels_set_aside", "Labels taken for placeholders or far out of range", model["set_aside"])
    if worth := model["worth"]:
        yield _metric("labels_saved", "Labels that the source is worth", worth["labels_saved"])
    if rare := model["rare"]:
        for key in ("precision", "recall", "average_precision"):
            meaning = f"The rare class's {key.replace('_', ' ')} on held-out labels"
            yield _metric(f"rare_{key}", meaning, {rare["class"]: rare[key]}, "class")
    if intervals := model["intervals"]:
        yield _metric("interval_coverage", "Share of labels within their 90% interval", intervals["coverage"])
    if sites := model["sites"]:
        counts = {"all": sites["count"], "labelled": sites["labelled"], "attention": len(details.sites_to_watch(model))}
        yield _metric(
            "sites", f"Sites; those that need attention are counted to {details.LISTED_SITES}", counts, "kind"
        )
    if drift := model["drift"]:
        yield _metric("drift_detected", "1 while the target is drifting", drift["detected"])
        yield _metric("drift_events_total", "Drifts seen", drift["events"])
    yield _metric("expert_weight", "An expert's share of the answer", model["experts"], "expert")
    weights = {name: source["weight"] for name, source in model["sources"].items()}
    yield _metric("source_weight", "A source's weight", weights, "source")


def _metric(name: str, meaning: str, value: Any, *labels: str) -> Metric:
    """With `labels`, `value` maps their values to numbers. What is unknown gives no sample, since 0 would mislead."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tlstream_{name}", meaning, labels=labels)
    for key, number in value.items() if labels else [((), value)]:
        if number is not None:
            family.add_metric(key if isinstance(key, tuple) else (key,), float(number))
    return family
