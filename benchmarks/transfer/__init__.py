"""How few labels tlstream needs, beside the peer that someone would have picked with hindsight. No timings."""

import csv
from pathlib import Path

import numpy as np

from benchmarks.figures import IMAGES, gap, publish, table
from benchmarks.transfer.curves import COUNTS, RARE_COUNTS, measure, rare_precision
from benchmarks.transfer.tasks import (
    CLASSIFY,
    MISLEADING,
    MORE,
    MORE_RARE,
    MORE_REGRESS,
    RARE,
    REGRESS,
    TASKS,
    UNTUNED,
)


def run(data):
    results = {}
    for task in TASKS:
        results[task] = measure(task, data)
        print(task, results[task]["loss"].round(2), flush=True)
    report(results)
    publish("transfer-rare", rare(data))


def report(results):
    peers = read_peers()
    best = {task: min(peers[task].items(), key=lambda peer: peer[1].mean()) for task in TASKS}
    publish("transfer-summary", summary(results, best))
    publish("transfer-tasks", classification(CLASSIFY, results, best))
    publish("transfer-held-out", classification(MORE, results, best))
    publish("transfer-misleading", misleading(results, peers))
    publish("transfer-regression", regression(results, best))
    publish("transfer-log-loss", log_losses(results))
    draw(results, best)


def read_peers():
    peers = {}
    for task, peer, *losses in list(csv.reader(Path(__file__).with_name("peers.csv").read_text().splitlines()))[1:]:
        peers.setdefault(task, {})[peer] = np.array(losses, float)
    return peers


def errors(task, results, best):
    """Ours, the peer's, ours with `ask`, and the peer's with twice the labels."""
    return [
        curve.mean() for curve in (results[task]["loss"], best[task][1][:-1], results[task]["ask"], best[task][1][1:])
    ]


ERRORS = ["tlstream", "Best peer in hindsight", "tlstream with `ask`", "That peer with twice the labels"]


def summary(results, best):
    rows = []
    for name, tasks in (
        ("in the main set", list(CLASSIFY)),
        ("more", list(MORE)),
        ("of all these whose data sets were held out from tuning", UNTUNED),
    ):
        means = np.mean([errors(task, results, best) for task in tasks], axis=0)
        rows.append([f"{len(tasks)} tasks {name}", *(f"{mean:.2f}" for mean in means)])
    return table(["Mean error in %, at 8 to 128 labels", *ERRORS], rows)


def classification(tasks, results, best):
    rows = []
    for task in tasks:
        ours, peer, asked, doubled = errors(task, results, best)
        rows.append(
            [
                task + " (held out)" * (task in UNTUNED),
                f"{ours:.2f}",
                f"{peer:.2f}",
                gap(ours - peer),
                f"{asked:.2f}",
                f"{doubled:.2f}",
                best[task][0],
            ]
        )
    return table(["Task", *ERRORS[:2], "Gap", *ERRORS[2:], "The peer"], rows)


def misleading(results, peers):
    rows, late = [], slice(COUNTS.index(32), len(COUNTS))
    for task in MISLEADING:
        alone = {name: curve[late].mean() for name, curve in peers[task].items() if "target" in name}
        ours, name = results[task]["loss"][late].mean(), min(alone, key=alone.get)
        rows.append([task, f"{ours:.2f}", f"{alone[name]:.2f}", f"{ours - alone[name]:+.2f}", name])
    return table(["Error in %, at 32 to 128 labels", "tlstream", "Best target-only peer", "Gap", "The peer"], rows)


def regression(results, best):
    rows = []
    for task in REGRESS | MORE_REGRESS:
        ours, peer = results[task]["loss"].mean(), best[task][1][:-1].mean()
        rows.append([task, f"{ours:.3f}", f"{peer:.3f}", f"{ours / peer:.2f}", best[task][0]])
    return table(["Task", *ERRORS[:2], "Ratio", "The peer"], rows)


def log_losses(results):
    values = {task: [results[task][name].mean() for name in ("log loss", "logistic log loss")] for task in CLASSIFY}
    values["Mean"] = np.mean(list(values.values()), axis=0)
    rows = [[task, *(f"{value:.3f}" for value in pair)] for task, pair in values.items()]
    return table(["Task", "tlstream", "Logistic regression on the pooled rows"], rows)


def rare(data):
    rows = []
    for task, build in (RARE | MORE_RARE).items():
        ours, theirs, mean = np.mean([rare_precision(build, data, seed) for seed in range(10)], axis=0)
        rows.append([task, f"{ours:.3f}", f"{theirs:.3f}", f"{mean:.2%}"])
    counts = ", ".join(f"{count:,}" for count in RARE_COUNTS)
    header = [f"Average precision, at {counts} labels", "tlstream", "Class-weighted logistic", "Our mean probability"]
    return table(header, rows)


def draw(results, best):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 13), layout="constrained")
    grid = figure.subplots(6, 5).ravel()
    for axes, task in zip(grid, TASKS, strict=False):
        axes.plot(COUNTS, best[task][1][:-1], "o--", color="0.45", label="best peer in hindsight")
        axes.plot(COUNTS, results[task]["loss"], "o-", color="#0b62a4", label="tlstream")
        if "ask" in results[task]:
            axes.plot(COUNTS, results[task]["ask"], "o-", color="#d9730d", label="tlstream with ask")
        axes.set_xscale("log", base=2)
        axes.set_xticks(COUNTS, map(str, COUNTS))
        axes.set_title(task + "\n(held out)" * (task in UNTUNED), fontsize=10)
        axes.set_ylabel("mean error" if task in REGRESS | MORE_REGRESS else "error %")
        axes.spines[["top", "right"]].set_visible(False)
    for axes in grid[len(TASKS) :]:
        axes.set_axis_off()
    grid[len(TASKS)].legend(*grid[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.supxlabel("target labels")
    figure.savefig(IMAGES / "transfer-curves.png", dpi=80)
