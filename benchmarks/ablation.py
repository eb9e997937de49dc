"""What each expert is worth: the loss when the model is fitted again without it and its features."""

import copy
from collections import defaultdict
from unittest.mock import patch

import numpy as np

from benchmarks.business import tasks as business
from benchmarks.figures import publish, table
from benchmarks.transfer import curves
from benchmarks.transfer import tasks as older
from tlstream.transfer import fitting
from tlstream.transfer.experts.roster import OF_A_SOURCE, OF_THE_LABELS

NAMES = list(dict.fromkeys(kind.name for kind in (*OF_A_SOURCE, *OF_THE_LABELS)))
BLOCKS = {
    "trees": ["leaves"],
    "additive": ["novel"],
    "transfer": ["joint"],
    "neighbours": ["direction"],
    "graph": ["graph"],
}
BUSINESS_COUNTS, OLDER_COUNTS, MANY = (16, 256, 1024), (8, 32, 128), 1000
SEEDS = range(2)


def without(model, name):
    """A copy of `model`, refitted without one expert; or itself if that had no weight."""
    fitted = model.engine_.model
    stays = np.array([own != name for own, _ in fitted.panel.active], bool)
    if stays.all() and name not in [expert.name for expert in fitted.weighted]:
        return model
    before, model = copy.copy(fitted), copy.copy(model)
    panel = before.panel = copy.copy(fitted.panel)
    panel.active = [key for key in panel.active if key[0] != name]
    panel.weights, panel.offsets = panel.weights[stays] / panel.weights[stays].sum(), panel.offsets[stays]
    panel.blocks = {key: block for key, block in panel.blocks.items() if key not in BLOCKS.get(name, ())}
    before.learners = [expert for expert in fitted.learners if expert.name != name]
    engine = model.engine_ = copy.copy(model.engine_)
    # Trees that were boosted from the missing expert's opinion must be grown again.
    regrow = not stays.all() and any(expert.name == "target_trees" for expert in before.learners)
    with patch.object(fitting, "estimate_worth"):
        engine.model = fitting.fit_model(panel, engine.facts(), before, regrow)
    return model


def run(data):
    costs = defaultdict(lambda: defaultdict(list))

    def note(group, task, model, loss, relative=False):
        whole = loss(model)
        for name in NAMES:
            other = without(model, name)
            change = 0.0 if other is model else loss(other) - whole
            costs[group][name, task].append(100 * change / whole if relative else change)

    for task in business.TASKS:
        for split in business.splits(task, data, SEEDS[:1]):
            for _ in business.taught(model := business.started(split), split, BUSINESS_COUNTS):
                note(
                    "Business tables",
                    task,
                    model,
                    lambda each, split=split: business.loss(business.answers(each, split), split),
                )
    for task, build in (older.CLASSIFY | older.REGRESS).items():
        for seed, split in enumerate(older.splits(build, data, SEEDS)):

            def loss(each, split=split):
                return older.loss(each.predict(split.X_test), split.y_test)

            model, used, classes = curves.started(split), 0, task in older.CLASSIFY
            for count in (*OLDER_COUNTS, *[MANY] * (classes and not seed)):
                model.partial_fit(split.X_stream[used:count], split.y_stream[used:count])
                group = (
                    "Numbers, in %"
                    if not classes
                    else "Classes"
                    if count < MANY
                    else "Classes, all the stream labelled"
                )
                note(group, task, model, loss, relative=not classes)
                used = count
    rows = []
    for name in NAMES:
        by_task = {
            group: {task: np.mean(v) for (own, task), v in found.items() if own == name}
            for group, found in costs.items()
        }
        most, task = max((cost, task) for tasks in by_task.values() for task, cost in tasks.items())
        rows.append(
            [
                f"`{name}`",
                *(f"{np.mean(list(tasks.values())):+.2f}" for tasks in by_task.values()),
                f"{task} {most:+.1f}",
            ]
        )
    publish("ablation", table(["Without", *costs, "Missed most"], rows))
