"""The transfer tasks and their protocol.

The target is shuffled and halved. One half is the test set. The other is the stream: its first n rows
are labelled and the rest are not. The source is a random 2,000 rows at most, so that the peers can cope.
A task is a function of the data folder that returns (X_source, y_source, X_target, y_target).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import datasets

BUDGETS = (8, 16, 32, 64, 128, 256)
read = cache(datasets.read)


class Split(NamedTuple):
    X_source: np.ndarray
    y_source: np.ndarray
    X_stream: np.ndarray
    y_stream: np.ndarray  # a learner may see y_stream[:n] only
    X_test: np.ndarray
    y_test: np.ndarray


def published(columns):
    return columns["label"]


def by_domain(name, source, target, label=published, features=lambda X: X):
    def build(data):
        X, columns = read(name, data)
        X, y = features(X), label(columns)
        s, t = np.isin(columns["domain"], source), np.isin(columns["domain"], target)
        return X[s], y[s], X[t], y[t]

    return build


def by_rule(name, rule):
    """For a set without domains: `rule(X, position)` gives the source's and the target's masks."""

    def build(data):
        X, columns = read(name, data)
        s, t = rule(X, np.arange(len(X)) / len(X))
        return X[s], columns["label"][s], X[t], columns["label"][t]

    return build


def by_time(name, source_until, target_from, target_until):
    return by_rule(name, lambda X, at: (at < source_until, (at >= target_from) & (at < target_until)))


def by_median(name, column):
    return by_rule(name, lambda X, at: (low := X[:, column] <= np.median(X[:, column]), ~low))


def wilderness(source, target):
    return by_rule("covtype", lambda X, at: (X[:, 9 + source] == 1, X[:, 9 + target] == 1))


def newsgroups(positive, negative):
    """Two topics; the source and the target hold different newsgroups of each. Tf-idf of 2,000 words."""

    def build(data):
        X, columns = read("newsgroups20", data)
        names = columns["label"]
        groups = [sorted(g for g in set(names) if g.startswith(topic)) for topic in (positive, negative)]
        s = np.isin(names, groups[0][0::2] + groups[1][0::2])
        t = np.isin(names, groups[0][1::2] + groups[1][1::2])
        words = np.argsort(-np.asarray((X[s] > 0).sum(0)).ravel(), kind="stable")[:2000]
        X = TfidfTransformer(sublinear_tf=True).fit(X[s][:, words]).transform(X[:, words])
        y = np.char.startswith(names, positive).astype(int)
        return X[s].toarray(), y[s], X[t].toarray(), y[t]

    return build


def unrelated(build):
    """The same task with a source whose classes are rotated: trusting it does harm."""

    def rotated(data):
        X_source, y_source, X_target, y_target = build(data)
        classes, index = np.unique(y_source, return_inverse=True)
        return X_source, np.roll(classes, 1)[index], X_target, y_target

    return rotated


def wine(source, target, label=lambda columns: (columns["label"] >= 6).astype(int)):
    return by_domain("wine_quality", [source], [target], label)


def wine_score(source, target):
    return wine(source, target, lambda columns: columns["label"][:, None] * 1.0)


def wifi(source, target, label=lambda columns: np.column_stack([columns["x"], columns["y"]])):
    # 100 marks an access point that was not heard.
    return by_domain("ujiindoorloc", source, target, label, lambda X: np.where(X == 100, -105, X))


def wifi_floor(source, target):
    return wifi(source, target, lambda columns: columns["floor"])


CLASSIFY = {
    "wine_white_red": wine("white", "red"),
    "wine_red_white": wine("red", "white"),
    "gas_12_6": by_domain("gas_drift", [1, 2], [6]),
    "gas_123_89": by_domain("gas_drift", [1, 2, 3], [8, 9]),
    "surf_caltech_amazon": by_domain("office_caltech_surf", ["caltech"], ["amazon"]),
    "reviews_books_kitchen": by_domain("amazon_reviews", ["books"], ["kitchen"]),
    "reviews_electronics_dvd": by_domain("amazon_reviews", ["electronics"], ["dvd"]),
    "news_comp_sci": newsgroups("comp", "sci"),
    "news_rec_talk": newsgroups("rec", "talk"),
    "digits_usps_mnist": by_domain("usps_mnist", ["usps"], ["mnist"]),
    "wifi_floor": wifi_floor([13, 14], [6, 7, 23, 24]),
}
MISLEADING = {f"{name}_rotated": unrelated(CLASSIFY[name]) for name in ("wine_white_red", "gas_12_6")}
REGRESS = {
    "wifi_position_13_14": wifi([13], [14]),
    "wifi_position_many": wifi([13, 14], [6, 7, 23, 24]),
    "wine_score_white_red": wine_score("white", "red"),
}
MORE = {
    "gas_3_6": by_domain("gas_drift", [3], [6]),
    "surf_amazon_caltech": by_domain("office_caltech_surf", ["amazon"], ["caltech"]),
    "reviews_kitchen_electronics": by_domain("amazon_reviews", ["kitchen"], ["electronics"]),
    "news_rec_sci": newsgroups("rec", "sci"),
    "digits_mnist_usps": by_domain("usps_mnist", ["mnist"], ["usps"]),
    "covtype_area_3_1": wilderness(3, 1),
    "magic_short_long": by_median("magic", 0),
    "weather_early_late": by_time("noaa_weather", 0.2, 0.8, 1.0),
}
MORE_REGRESS = {
    "wifi_position_14_13": wifi([14], [13]),
    "wine_score_red_white": wine_score("red", "white"),
}
# Large enough to keep some positives when they are thinned.
RARE = {
    "cod_rna_low_high": by_median("cod_rna", 1),
    "ijcnn1_early_late": by_time("ijcnn1", 0.3, 0.7, 1.0),
    "electricity_early_late": by_time("electricity", 0.4, 0.4, 1.0),
    "a9a_early_late": by_time("a9a", 0.4, 0.4, 1.0),
}
MORE_RARE = {
    "w8a_short_long": by_rule("w8a", lambda X, at: (short := X.sum(1) <= np.median(X.sum(1)), ~short)),
    "weather_early_late": by_time("noaa_weather", 0.3, 0.3, 1.0),
}
TASKS = CLASSIFY | MISLEADING | REGRESS | MORE | MORE_REGRESS
# No default of the correction, the trees or the experts' weights was chosen by looking at these data sets.
UNTUNED = [task for task in CLASSIFY | MORE if task.split("_")[0] in ("surf", "reviews", "covtype", "magic", "weather")]


def seeds(task):
    return range(3 if task in MORE | MORE_REGRESS else 5)


def splits(build, data, seeds):
    X_source, y_source, X_target, y_target = build(data)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        source = rng.permutation(len(y_source))[:2000]
        stream, test = np.array_split(rng.permutation(len(y_target))[:2000], 2)
        yield Split(
            X_source[source], y_source[source], X_target[stream], y_target[stream], X_target[test], y_target[test]
        )


def loss(predicted, truth):
    """Error in percent for classes; mean Euclidean distance for real-valued outputs (2-D arrays)."""
    if truth.ndim == 1:
        return 100 * np.mean(predicted != truth)
    return np.linalg.norm(np.reshape(predicted, truth.shape) - truth, axis=1).mean()
