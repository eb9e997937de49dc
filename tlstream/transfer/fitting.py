"""Fit a model to a panel and the held labels. This is a pure function, so it can run on a thread of its own."""

from typing import Any, NamedTuple

import numpy as np

from tlstream.transfer.correction.likelihoods import ManyClasses
from tlstream.transfer.correction.posterior import Described, Labelled, Posterior, adapted
from tlstream.transfer.experts.custom import CustomLearner
from tlstream.transfer.experts.learning import LearningExpert
from tlstream.transfer.experts.roster import OF_THE_LABELS
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.labels.log import WINDOW, LabelBatch
from tlstream.transfer.labels.outliers import implausible
from tlstream.transfer.labels.sampling import Sampling
from tlstream.transfer.model import Model, Tested
from tlstream.transfer.panel import Panel
from tlstream.transfer.scoring.changes import changed_columns
from tlstream.transfer.scoring.validation import NEEDED, Validation
from tlstream.transfer.scoring.worth import estimate_worth
from tlstream.transfer.sites.effects import SiteEffects
from tlstream.transfer.sites.fitting import SiteFitting
from tlstream.transfer.sites.moments import SiteMoments
from tlstream.transfer.sources.summary import SourceSummary
from tlstream.transfer.training import coded

WINDOW_VALUES, SMALLEST_WINDOW = 400_000, 1024  # rows times classes that the correction is fitted to
LEARNED_VALUES = 2_000_000  # the same, for the experts that learn from labels
RECENT_VALUES = 512  # labels against which a new number is judged, so that one label has a fixed cost
HEAVIEST = 10.0  # times the mean weight
WORTH_GROWTH = (1.25, 2.0)  # of the labels, at which the source's worth is estimated again: few, and beyond the window
FADED, FEWEST_UNFADED = 0.02, 128  # a label that drift has left less of is not worth its time, beyond so many


class Facts(NamedTuple):
    """What a model is fitted to, beside its panel. `recency` is what drift has left of each of the `rows`.

    `representative` is whether the labels' class shares may be believed, whatever they are.
    """

    rows: LabelBatch
    recency: np.ndarray
    total: int
    representative: bool
    site_moments: SiteMoments | None
    sources: list[SourceSummary]
    learner: Any = None
    learner_design: Any = None


def fit_model(panel: Panel, facts: Facts, before: Model | None, relearn: bool = True) -> Model:
    """Without `relearn`, the experts of the labels are those of the model from `before`, whose panel this must be."""
    classify, rows, recency, outputs = panel.classes is not None, facts.rows, facts.recency, len(panel.usual)
    if len(rows) and not classify:
        usable = np.flatnonzero(~implausible(rows.y, panel.known))
        rows, recency = rows[usable] if len(usable) else LabelBatch.empty(), recency[usable]
    set_aside = len(facts.rows) - len(rows)
    kept = rows.window(LEARNED_VALUES // outputs, classify)
    if len(kept) < len(rows):
        rows, recency = rows[kept], recency[kept]
    model = _labelled(panel, facts, rows, recency, before, relearn) if rows else _unlabelled(panel, facts, rows)
    model.set_aside = set_aside
    return model


def _unlabelled(panel: Panel, facts: Facts, rows: LabelBatch) -> Model:
    model, outputs = Model(panel, panel.likelihood, []), len(panel.usual)
    if facts.learner is not None and facts.sources:
        model.custom = CustomLearner(facts.learner, facts.sources, rows, panel.classes, facts.learner_design, None)
    if panel.blocks:
        start, none = np.empty((0, outputs)), np.empty(0)
        features = np.empty((0, sum(panel.widths.values())))
        described = Described(np.empty((0, outputs, len(panel.active))), start, features, none)
        labels = Labelled(np.empty((0, len(panel.expected))), none, start, True)
        model.posterior = Posterior.fit(panel, panel.likelihood, [], described, labels)[0]
        model.effects = SiteEffects(panel, model.posterior.noise) if facts.site_moments else None
    model.learners = _learners(model, rows, Batch(rows.X), rows.weight, [])
    return model


def _labelled(
    panel: Panel, facts: Facts, rows: LabelBatch, recency: np.ndarray, before: Model | None, relearn: bool
) -> Model:
    classify, everyone = panel.classes is not None, Batch(rows.X, facts.site_moments)
    codes = facts.site_moments.codes(rows.X) if facts.site_moments else None
    size = int(np.clip(WINDOW_VALUES // len(panel.usual), SMALLEST_WINDOW, WINDOW))
    window = rows.window(min(size, max(int(np.sum(recency >= FADED * recency.max())), FEWEST_UNFADED)), classify, codes)
    latest, batch = rows[window], everyone.take(window)
    Y = coded(latest.y, panel.classes)

    # 1. See what the labels are: their units, whether they are a fair sample, and which sites' can be relied on.
    model = Model(panel, adapted(panel, batch, Y), [])
    model.labels, model.evidence, model.weight_unit = len(rows), float(recency.sum()), float(rows.weight.mean())
    own = recency * rows.weight / model.weight_unit
    weights = rows.stands_for(window, own, classify and codes is None)
    if not classify:
        model.recent_values = rows.y[-RECENT_VALUES:]
    elif panel.active:
        drawn = ~latest.picked & (recency[window] == recency.max())
        model.sampling = Sampling(
            Y[drawn], panel.answer(batch)[drawn], panel.expected, panel.taught, facts.representative
        )
    model.usual = np.average(Y, axis=0, weights=weights) if model.fair else panel.expected
    sites = None if codes is None else SiteFitting(model, rows, everyone, codes, own)
    influence = np.ones(len(rows)) if sites is None else sites.influence

    # 2. Refit the experts of the labels, unless they are to stay.
    earlier = before.learners if before else []
    model.learners = _learners(model, rows, everyone, own * influence, earlier) if relearn else earlier
    if facts.learner is not None:
        reused = before.custom if before and not relearn else None
        model.custom = CustomLearner(facts.learner, facts.sources, latest, panel.classes, facts.learner_design, reused)

    # 3. Correct the opinion, and then each site's.
    described = model.describe(batch, latest.serial)
    labels = model.labelled(latest, described.start, weights * influence[window])
    model.posterior, F, variance = Posterior.fit(panel, model.likelihood, model.weighted, described, labels)
    selection, counted = labels.offset, weights * ~latest.picked
    if sites:
        labels, F, variance = sites.fit(window, described, labels, F, variance)
    if isinstance(model.likelihood, ManyClasses) and labels.fair:
        model.likelihood.learn_power(F, described.start, Y, counted)

    # 4. Score it on the labels, each left out in turn.
    model.validation = Validation(model.scored(Tested(latest, batch, described, F - selection, variance), weights))
    if (
        before
        and before.worth
        and model.fair
        and facts.total < WORTH_GROWTH[before.worth_at > WINDOW] * before.worth_at
    ):
        model.worth, model.changed, model.worth_at = before.worth, before.changed, before.worth_at
    elif model.fair and len(model.validation) >= NEEDED and not model.custom:
        answers = model.likelihood.answer(F, described.start)
        given = model.likelihood, model.weighted, described, labels
        model.worth = estimate_worth(panel, *given, answers, counted, facts.total)
        model.worth_at = facts.total
        model.changed = changed_columns(panel, batch, Y, described.scale) if panel.active else []
    return model


def _learners(
    model: Model, rows: LabelBatch, batch: Batch, weights: np.ndarray, earlier: list[LearningExpert]
) -> list[LearningExpert]:
    """Labels that were chosen by class are weighted back to the target's shares."""
    if model.sampling and model.sampling.odds is not None:
        weights = weights / (coded(rows.y, model.panel.classes) @ model.sampling.odds)
        weights = np.minimum(weights / weights.mean(), HEAVIEST)
    kept = {type(expert): expert for expert in earlier}
    fitted = (kind.fit(model.panel, rows, batch, weights, kept.get(kind)) for kind in OF_THE_LABELS)
    return [expert for expert in fitted if expert]
