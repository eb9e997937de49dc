"""A source's summary of formats 1 and 2: the same SVM, and as large a pool as can be had."""

import numpy as np

from tlstream.kernels.nystroem import row_bytes
from tlstream.kernels.pool import Pool, fair_share
from tlstream.store.upgrades.columns import Encoding
from tlstream.store.upgrades.estimators import converted
from tlstream.store.upgrades.plain import Old
from tlstream.store.upgrades.recovery import recover, uniform
from tlstream.transfer.sources.search import SEARCH_FROM, search
from tlstream.transfer.sources.summary import POOL_BYTES, SourcePlan, SourceSummary

RECOVERED_ROWS = 16_384
"""About as many as an SVM's sample is worth. A larger pool would fill up with later rows alone."""


def pool(old: Old, encoding: Encoding) -> Pool:
    new = Pool(old["size"], old["by_class"])
    new.X, new.y, new.keys, new.counts = encoding.rows(old["X"]), old["y"], old["keys"], old["counts"]
    new.sample_weight = np.ones(len(new))
    return new


def summary(old: Old, encoding: Encoding) -> SourceSummary:
    plan, rows = old["plan"], _enlarged(old)
    design, missed = encoding.design(len(plan["unit"])), _unexplained(old["preview"] or rows, plan)
    new = SourceSummary(SourcePlan(**plan, design=design, pool_rows=rows["size"], unexplained=missed), old["seed"])
    new.pool, new.preview = pool(rows, encoding), old["preview"] and pool(old["preview"], encoding)
    new.svm, new.odds, new.settled = converted(old["svm"]), old["odds"], old["settled"]
    return new


def _enlarged(summary: Old) -> Old:
    """The old pool, drawn again from the SVM's rows if it had to leave some out."""
    old, counts = summary["pool"], summary["pool"]["counts"]
    if not old["by_class"]:
        return old
    some = (summary["preview"] or old)["X"]
    size = old["size"] if some is None else int(np.clip(POOL_BYTES / row_bytes(some), old["size"], RECOVERED_ROWS))
    if len(old["y"]) == sum(counts.values()):
        return Old(old.name, old | {"size": size})
    if summary["preview"]:
        return old
    rng, rows = np.random.default_rng(summary["seed"]), recover(summary)
    chosen = uniform(rows, fair_share(np.array(list(counts.values())), size), rng)
    classes, codes, kept = np.unique(rows.y[chosen], return_inverse=True, return_counts=True)
    if len(chosen) <= len(old["y"]) or set(classes.tolist()) != counts.keys():
        return old
    # These are the keys that the rows would have had, as the least among all of their class.
    keys = rng.random(len(chosen)) * (kept / [counts[label] for label in classes.tolist()])[codes]
    return Old(old.name, old | {"size": size, "X": rows.X[chosen], "y": rows.y[chosen], "keys": keys})


def _unexplained(rows: Old, plan: Old) -> float:
    """What a plan now records of its search: the held-out loss of an SVM with its settings."""
    if len(rows["y"]) < SEARCH_FROM or (rows["by_class"] and len(rows["counts"]) < 2):
        return 1.0
    scales, rng = [(plan["unit"], plan["gamma"])], np.random.default_rng(0)
    return search(rows["X"], rows["y"], rows["by_class"], scales, plan["C"], plan["gamma"], rng)[-1]
