"""KMM with parameter transfer against each alone, on WiFi position from one phone to another."""

import time

import numpy as np

from benchmarks.datasets import read
from benchmarks.figures import publish, table
from benchmarks.papers.charts import chart
from tlstream import TransferSVR

PHONES, SHARES, SEEDS = ((13, 14), (14, 13)), (0.1, 0.2, 0.3), range(5)
HALF = 1070  # the paper's rows in each half of a device's data
# name: (settings, whether it sees the source)
METHODS = {
    "KMM and parameter transfer": ({"reweight": True}, True),
    "KMM alone": ({"reweight": True, "mu": 1e-6}, True),
    "Parameter transfer alone": ({"reweight": False}, True),
    "Target alone": ({}, False),
    "Reweighting cross-validated": ({}, True),
}


def trial(X, position, phone, pair, share, seed):
    """For each method: the mean error in metres along x, along y and in all, and the seconds to fit."""
    rng = np.random.default_rng(seed)
    source, target = (rng.permutation(np.flatnonzero(phone == device)) for device in pair)
    source, test = source[:HALF], target[HALF : 2 * HALF]
    labelled, unlabelled = np.split(target[:HALF], [round(share * HALF)])
    for settings, transfers in METHODS.values():
        rows = np.append(source, labelled) if transfers else labelled
        domains = np.where(phone[rows] == pair[0], 0, -1)
        model, start = TransferSVR(epsilon=0.01, **settings), time.process_time()
        model.fit(X[rows], position[rows], sample_domain=domains, X_unlabelled=X[unlabelled])
        seconds, miss = time.process_time() - start, model.predict(X[test]) - position[test]
        yield *np.abs(miss).mean(axis=0), np.linalg.norm(miss, axis=1).mean(), seconds


def run(data):
    X, columns = read("ujiindoorloc", data)
    X[X == 100] = -105  # 100 marks an access point that was not heard
    wifi = X, np.column_stack([columns["x"], columns["y"]]), columns["domain"]
    found = np.array(
        [[[list(trial(*wifi, pair, share, seed)) for share in SHARES] for pair in PHONES] for seed in SEEDS]
    )
    means, spreads = found.mean(axis=0), found.std(axis=0, ddof=1)

    rows = [
        [f"{pair[0]} to {pair[1]}", f"{share:.0%}"]
        + [f"{mean:.1f} ± {spread:.1f}" for mean, spread in zip(means[p, s, :, 2], spreads[p, s, :, 2], strict=True)]
        for p, pair in enumerate(PHONES)
        for s, share in enumerate(SHARES)
    ]
    publish("paper-kmm-svr", table(["Phones", "Target labelled", *METHODS], rows))
    seconds = [f"{mean:.2f}" for mean in means[..., 3].mean(axis=(0, 1))]
    publish("paper-kmm-svr-time", table(["", *METHODS], [["CPU s a fit, with its search", *seconds]]))

    with chart("paper-kmm-svr", 2, 2, sharex=True) as panels:
        for panel, (p, axis) in zip(panels, np.ndindex(len(PHONES), 2), strict=True):
            for name, curve in zip(METHODS, means[p, :, :, axis].T, strict=True):
                panel.plot([f"{share:.0%}" for share in SHARES], curve, "o-", label=name)
            title = f"phone {PHONES[p][0]} to {PHONES[p][1]}, {'xy'[axis]} axis"
            panel.set(title=title, xlabel="share of the target labelled", ylabel="mean error, m")
            panel.tick_params(labelbottom=True)
