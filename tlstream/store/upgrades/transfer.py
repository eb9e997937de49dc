"""An old `TransferClassifier` or `TransferRegressor`: its facts in a new estimator, which is then refitted."""

from typing import Any

import numpy as np

from tlstream.store.upgrades.columns import Encoding
from tlstream.store.upgrades.estimators import converted
from tlstream.store.upgrades.labels import fill_log, forgotten_labels
from tlstream.store.upgrades.plain import Old
from tlstream.store.upgrades.sources import pool, summary
from tlstream.transfer.classifier import TransferClassifier
from tlstream.transfer.drift import ClassOrder
from tlstream.transfer.engine import Engine
from tlstream.transfer.regressor import TransferRegressor

ESTIMATORS: dict[str, Any] = {"TransferClassifier": TransferClassifier, "TransferRegressor": TransferRegressor}


def model(old: Old) -> Any:
    encoding, engine = Encoding(old["schema_"]), old["engine_"]
    settings = {name: converted(old[name]) for name in ("C", "gamma", "budget", "learner")}
    new = ESTIMATORS[old.name](**settings, random_state=engine["settings"]["random_state"])
    new.begin(encoding.schema)
    # Given at once, a generator would be drawn from a second time, and yield another seed.
    new.random_state = old["random_state"]
    if "width_" in old and encoding.schema is None:
        new.encoder_.width = new.n_features_in_ = old["width_"]
    if "output_shape_" in old:
        new.output_shape_, new.engine_.outputs = old["output_shape_"], int(np.prod(old["output_shape_"]))
    if old["learner"] is not None and "width_" in old:
        new.engine_.learner_design = encoding.design(old["width_"])
    _take_target(new.engine_, engine, encoding)
    for name, source in engine["sources"].items():
        new.set_source(name, summary(source, encoding))
    new.refresh()
    if engine["sources"] and engine["committee"] is None:
        _let_the_svms_answer(new.engine_)
    return new


def _let_the_svms_answer(engine: Engine) -> None:
    """Before any target row, an old model was just its sources' SVMs, so there is no need to answer otherwise."""
    assert engine.model
    panel, rows = engine.model.panel, np.array([source.sample.rows for source in engine.sources.values()])
    panel.active, panel.weights = [("source", name) for name in engine.sources], rows / rows.sum()
    panel.offsets = np.zeros(len(rows))
    panel.offsets = np.zeros(len(rows))


def _take_target(new: Engine, old: Old, encoding: Encoding) -> None:
    new.rng, new.moved_at = old["rng"], old["drifts"]["at_row"]
    if new.classify:
        new.classes, new.declared = old["classes"], old["declared"]
    new.sample, new.observed, new.fresh_rows = pool(old["sample"], encoding), old["observed"], old["fresh_rows"]
    if len(new.sample):
        # The sample is all that is left of the rows since the last drift, so the next is measured against it.
        new.rows_drift.watch(new.sample.X)
    drifts = old["drifts"]
    new.drifts.events, new.drifts.at_row, new.drifts.at_label = drifts["events"], drifts["at_row"], drifts["at_label"]
    new.order = None
    if order := old.get("order"):
        new.order = ClassOrder(pool(order["dropped"], encoding))
        new.order.runs = order["runs"]
    new.ids.runs = old["ids"]["runs"]
    fill_log(new.log, old["table"], encoding, forgotten_labels(old["teacher"], old["table"]))
    if repeats := old.get("repeats"):
        fill_log(new.copies.log, repeats["copies"], encoding, None)
        new.copies.log.count = repeats["count"]
