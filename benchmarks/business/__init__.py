"""The business tables, beside LightGBM and linear peers. No timings."""

import copy

import numpy as np

from benchmarks.business.tasks import (
    BUDGETS,
    TASKS,
    UNTUNED,
    answers,
    hindsight,
    loss,
    peer_losses,
    splits,
    started,
    taught,
)
from benchmarks.figures import gap, publish, table


def measure(task, data):
    """The loss at each budget, with random labels and with those that `ask` picks."""
    found = []
    for split in splits(task, data):
        model = started(split)
        pairs = ((copy.deepcopy(model), False), (model, True))
        found.append(
            [[loss(answers(each, split), split) for _ in taught(each, split, BUDGETS, ask)] for each, ask in pairs]
        )
    return np.mean(found, axis=0)


def run(data):
    peers, figures, rows = peer_losses(), {}, []
    for task in TASKS:
        (random, asked), (name, best, doubled) = measure(task, data), hindsight(peers, task, BUDGETS)
        pooled = peers.loc[task, "boosting pooled"][list(BUDGETS)].mean()
        figures[task] = [random.mean(), pooled, best, asked.mean(), doubled]
        curve = ", ".join(f"{value:.1f}" for value in random)
        title = task + " (held out)" * (task in UNTUNED)
        rows.append([title, *(f"{value:.1f}" for value in figures[task][:4]), gap(random.mean() - best), curve, name])
        print(*rows[-1], flush=True)
    header = ["tlstream", "LightGBM, pooled", "Best peer in hindsight", "tlstream with `ask`"]
    budgets = ", ".join(f"{count:,}" for count in BUDGETS)
    publish("business-tasks", table(["Table", *header, "Gap to the best", f"At {budgets} labels", "That peer"], rows))
    groups = {
        "All ten tables": TASKS,
        "The seven used in tuning": TASKS.keys() - UNTUNED,
        "The three held out": UNTUNED,
    }
    means = [
        [name, *(f"{mean:.2f}" for mean in np.mean([figures[task] for task in tasks], axis=0))]
        for name, tasks in groups.items()
    ]
    publish(
        "business-summary",
        table(["Squared error, % of the variance", *header, "That peer with twice the labels"], means),
    )
