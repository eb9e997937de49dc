"""The score and the experts' weights at one moment, of which the learning curve is made."""

from typing import Any

import numpy as np

from tlstream.transfer.model import Model

DRAWN = ("value", "source_only", "target_only", "no_labels", "incumbent")


def score(model: Model, costs: np.ndarray | None) -> dict[str, Any]:
    found = model.validation.score(costs, model.fair)
    # The sources' worth is known for decisions without costs only.
    plain = costs is None or (costs == 1).all()
    if found["value"] is not None and not model.panel.active:
        found["target_only"] = found["value"]
    elif found["value"] is not None and plain and model.worth and (points := model.worth["points"]) is not None:
        found["target_only"] = (
            max(found["value"] + points, 0.0) if costs is None else float(np.clip(found["value"] - points, 0, 1))
        )
    return found


def shares(model: Model) -> dict[str, dict[str, float]]:
    """The experts' weights, summed by name and by source. Experts that pool the sources count for each alike."""
    names = [source for name, source in model.panel.experts if name == "source"]
    if model.custom:
        return {"experts": {"learner": 1.0}, "sources": dict.fromkeys(names, 1 / max(len(names), 1))}
    experts: dict[str, float] = {}
    sources = dict.fromkeys(names, 0.0)
    for (name, source), weight in model.weights().items():
        experts[name] = experts.get(name, 0.0) + weight
        if source:
            sources[source] += weight
    pooled = sum(experts.get(expert.name, 0.0) for expert in model.weighted if expert.uses_source)
    return {"experts": experts, "sources": {name: weight + pooled / len(names) for name, weight in sources.items()}}


def curve_point(model: Model, labels: int) -> dict[str, Any] | None:
    classes = model.panel.classes
    found = score(model, None if classes is None else np.ones(len(classes)))
    return (
        None if found["value"] is None else {"labels": labels} | {name: found[name] for name in DRAWN} | shares(model)
    )
