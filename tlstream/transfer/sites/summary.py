"""Each site's rows, labels, score and drift, with those first that need attention."""

from typing import Any

import numpy as np

from tlstream.transfer.sites.effects import LABELS, LOSS, RELIABILITY, SCORED, SiteEffects
from tlstream.transfer.sites.moments import SiteMoments
from tlstream.transfer.sites.names import SiteNames

FEWEST_SCORED = 8  # labels; a score of fewer is mostly luck
SURE = 3.0  # standard errors by which a site's loss must exceed the others'
FAR = 3.0  # times the typical site's distance from the rest, and at least one standard deviation
# A site is suspect if its labels have lost this much of their weight. If its own correction explains them, it may be
# only different, and must have lost more: that takes four times the typical site's loss.
SUSPECT, SUSPECT_ANYWAY = 0.5, 1 / 16


def describe_sites(
    moments: SiteMoments, effects: SiteEffects | None, names: SiteNames, classify: bool, most: int | None
) -> tuple[dict[str, int], list[dict[str, Any]]]:
    """The counts of sites, and all sites or else the `most` worst of those that need attention."""
    codes = np.union1d(moments.table.codes, effects.table.codes if effects else [])
    table = effects.table.get(codes) if effects else np.zeros((len(codes), RELIABILITY + 1))
    rows, labels, scored = moments.rows(codes), table[:, LABELS], table[:, SCORED]
    mean, variance = moments.pooled()
    gaps = np.sqrt(((moments.of(codes, mean, variance)[0] - mean) ** 2 / variance).sum(axis=1) / max(len(mean), 1))
    drift = gaps / max(FAR * float(np.median(gaps)), 1.0) if len(codes) else gaps
    loss, usual = table[:, LOSS] / np.maximum(scored, 1), table[:, LOSS].sum() / max(scored.sum(), 1)
    excess = (loss - usual) * np.sqrt(scored) / ((np.sqrt(usual * (1 - usual)) if classify else usual) + 1e-12)
    reasons = {
        "labels": (labels > 0) & (table[:, RELIABILITY] < np.where(excess > SURE, SUSPECT, SUSPECT_ANYWAY)),
        "score": (scored >= FEWEST_SCORED) & (excess > SURE),
        "drift": drift >= 1,
        "unlabelled": (labels == 0) & (labels.sum() >= len(codes)),
    }
    order = np.lexsort(
        (
            -rows,
            -drift * reasons["drift"],
            -excess * reasons["score"],
            *(~flags for flags in reversed(reasons.values())),
        )
    )
    if most is not None:
        order = order[np.any(list(reasons.values()), axis=0)[order]][:most]
    sites = [
        {
            "site": names.by_code.get(codes[at], f"{int(codes[at]):x}"),
            "rows": int(max(round(rows[at]), labels[at])),
            "labels": int(labels[at]),
            "score": float(1 - loss[at] if classify else loss[at]) if scored[at] >= FEWEST_SCORED else None,
            "drift": float(drift[at]),
            "suspect": bool(reasons["labels"][at]),
            "reasons": [reason for reason, flags in reasons.items() if flags[at]],
        }
        for at in order
    ]
    return {"count": len(codes), "labelled": int(np.count_nonzero(labels))}, sites
