"""Speed and error on the two-class sets."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.figures import IMAGES, publish, table
from benchmarks.svm.contenders import measure, ours, peers
from benchmarks.svm.sets import FURTHER, HARDEST, TUNED, load

COLOURS = {
    "MarkovSVC": "#1f5fbf",
    "scikit-learn": "#e08a1e",
    "sklearnex": "#2a9d8f",
    "Nyström + SGD": "#999999",
    "Gradient boosting": "#444444",
}
MARKERS = "os^xD"
REPEATED = ("skin", "cod_rna")


def run(data):
    results, unseen = {}, []
    for name in (*TUNED, *FURTHER):
        work = load(name, data)
        features = Nystroem(gamma=work.gamma, n_components=500, random_state=0)
        linear = SGDClassifier(alpha=1 / (work.C * len(work.y)), average=True, max_iter=10, tol=None, random_state=0)
        others = (make_pipeline(features, linear), HistGradientBoostingClassifier(random_state=0))
        found = (ours(work), *peers(work), *(measure(model, work) for model in others))
        results[name] = dict(zip(COLOURS, found, strict=True))
        print(name, *(result.seconds for result in found), sep="\t", flush=True)
        if name in REPEATED:
            known = set(map(bytes, work.X))
            fresh = np.array([bytes(row) not in known for row in work.X_test])
            errors = (100 * result.wrong[fresh].mean() for result in (found[0], exact(results[name])))
            unseen.append([name, f"{fresh.sum():,} of {len(fresh):,}", *(f"{error:.3f}" for error in errors)])

    publish("svm-speed", speed(results))
    publish("svm-unseen", table(["Set", "Test rows not in training", "MarkovSVC, error %", "Exact, error %"], unseen))
    names = ("MarkovSVC", "Nyström + SGD", "Gradient boosting")
    rows = [[name, *(f"{of[n].seconds} / {of[n].error:.2f}" for n in names)] for name, of in results.items()]
    publish("svm-alternatives", table(["Set", *(f"{name}: fit s / error %" for name in names)], rows))
    chart(results)


def exact(of):
    return of["scikit-learn"] if of["scikit-learn"].wrong is not None else of["sklearnex"]


def ratios(of):
    """Fit and predict against the faster peer at each, and the error above the exact SVM's."""
    us, both = of["MarkovSVC"], (of["scikit-learn"], of["sklearnex"])
    fit, predict = min(peer.fit for peer in both), min(peer.predict for peer in both)
    return fit / us.fit, predict / us.predict, us.error - exact(of).error


def speed(results):
    def row(name):
        of, (fit, predict, excess) = results[name], ratios(results[name])
        times = (of[contender].seconds for contender in ("MarkovSVC", "scikit-learn", "sklearnex"))
        return [name, *times, f"{fit:.1f}x", f"{predict:.1f}x", f"{exact(of).error:.3f}", f"{excess:+.3f}"]

    fits, predicts, excesses = np.transpose([ratios(results[name]) for name in TUNED])
    means = [f"**{gmean(fits):.1f}x**", f"**{gmean(predicts):.1f}x**", "", f"**{excesses.mean():+.3f}**"]
    header = [
        "Set",
        "MarkovSVC, s",
        "scikit-learn, s",
        "sklearnex, s",
        "Fit",
        "Predict",
        "Exact error %",
        "Ours, points",
    ]
    further = [row(name) for name in FURTHER if name not in HARDEST]
    rows = [*map(row, TUNED), ["**Mean of these** (geometric for ratios)", "", "", "", *means], *further]
    return table(header, rows)


def chart(results):
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for (contender, colour), marker in zip(COLOURS.items(), MARKERS, strict=True):
        done = {line: of for line, of in enumerate(results.values()) if of[contender].wrong is not None}
        style = {"color": colour, "marker": marker, "linestyle": ""}
        left.plot([of[contender].fit for of in done.values()], list(done), label=contender, **style)
        if contender not in ("scikit-learn", "sklearnex"):
            right.plot([of[contender].error - exact(of).error for of in done.values()], list(done), **style)
        cut = {line: of[contender].fit for line, of in enumerate(results.values()) if line not in done}
        if cut:
            left.plot(list(cut.values()), list(cut), ">", color=colour, mfc="none", label=f"{contender}, stopped")
    left.set(xscale="log", xlabel="Seconds to fit, one thread", yticks=range(len(results)), yticklabels=list(results))
    left.invert_yaxis()
    right.set(xlabel="Test error above the exact SVM's, in points")
    right.axvline(0, color="#bbbbbb", zorder=0)
    for axes in (left, right):
        axes.grid(axis="y", color="#eeeeee")
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(IMAGES / "svm.png", dpi=110)
