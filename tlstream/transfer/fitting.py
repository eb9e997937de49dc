"""Fit a model to a panel and the held labels. This is a pure function, so it can run on a thread of its own."""

from typing import Any, NamedTuple

import numpy as np

from tlstream.transfer.correction.likelihoods import ManyClasses
from tlstream.transfer.correction.posterior import Described, Labelled, Posterior, adapted, widths
from tlstream.transfer.experts.roster import OF_THE_LABELS
from tlstream.transfer.experts.stand_in import StandIn
from tlstream.transfer.features.batch import CHUNK, Batch
from tlstream.transfer.labels.log import WINDOW, LabelBatch
from tlstream.transfer.labels.outliers import implausible
from tlstream.transfer.labels.sampling import CENSUS_ROWS, CENSUS_SHARE, Sampling
from tlstream.transfer.model import Model, Tested
from tlstream.transfer.panel import Panel
from tlstream.transfer.scoring.changes import changed_columns
from tlstream.transfer.scoring.validation import NEEDED, Validation
from tlstream.transfer.scoring.worth import estimate_worth
from tlstream.transfer.sites.effects import SiteEffects, latest_of_each, reliability
from tlstream.transfer.sites.moments import SiteMoments
from tlstream.transfer.sources.summary import SourceSummary
from tlstream.transfer.training import coded

WINDOW_VALUES, SMALLEST_WINDOW = 400_000, 1024  # rows times classes that the correction is fitted to
LEARNED_VALUES = 2_000_000  # the same, for the experts that learn from labels
RECENT_VALUES = 512
WORTH_UNTIL = 512  # labels; with more, the source's worth is estimated only when the experts are refitted


class Facts(NamedTuple):
    """What a model is fitted to, beside its panel. `recency` is what drift has left of each of the `rows`."""

    rows: LabelBatch
    recency: np.ndarray
    total: int
    observed: int
    site_moments: SiteMoments | None
    sources: list[SourceSummary]
    learner: Any = None
    learner_design: Any = None


def fit_model(panel: Panel, facts: Facts, before: Model | None) -> Model:
    """With a model from `before`, which must have the same panel, its experts of the labels are kept."""
    classify, rows, recency, outputs = panel.classes is not None, facts.rows, facts.recency, len(panel.usual)
    if len(rows) and not classify:
        usable = np.flatnonzero(~implausible(rows.y, panel.known))
        rows, recency = rows[usable] if len(usable) else LabelBatch.empty(), recency[usable]
    set_aside = len(facts.rows) - len(rows)
    kept = rows.window(LEARNED_VALUES // outputs, classify)
    if len(kept) < len(rows):
        rows, recency = rows[kept], recency[kept]
    if not len(rows):
        model = _unlabelled(panel, facts, rows)
    else:
        model = _Fitting(panel, facts, rows, recency, before).model
    model.set_aside = set_aside
    return model


def _unlabelled(panel: Panel, facts: Facts, rows: LabelBatch) -> Model:
    model, outputs = Model(panel, panel.likelihood, []), len(panel.usual)
    if facts.learner is not None and facts.sources:
        model.stand_in = StandIn(facts.learner, facts.sources, rows, panel.classes, facts.learner_design, None)
    if panel.blocks:
        start, none = np.empty((0, outputs)), np.empty(0)
        features = np.empty((0, sum(widths(panel).values())))
        described = Described(np.empty((0, outputs, len(panel.active))), start, features, none)
        labels = Labelled(np.empty((0, len(panel.expected))), none, start, True)
        model.posterior = Posterior.fit(panel, panel.likelihood, [], described, labels)[0]
        model.effects = SiteEffects(panel, model.posterior.noise) if facts.site_moments else None
    model.learners = [e for kind in OF_THE_LABELS if (e := kind.fit(panel, rows, Batch(rows.X), rows.weight))]
    return model


class _Fitting:
    def __init__(self, panel: Panel, facts: Facts, rows: LabelBatch, recency: np.ndarray, before: Model | None) -> None:
        classify, everyone = panel.classes is not None, Batch(rows.X, facts.site_moments)
        self.rows, self.everyone, self.weights = rows, everyone, recency * rows.weight / rows.weight.mean()
        self.codes = facts.site_moments.codes(rows.X) if facts.site_moments else None
        self.window = rows.window(
            int(np.clip(WINDOW_VALUES // len(panel.usual), SMALLEST_WINDOW, WINDOW)), classify, self.codes
        )
        latest, batch = rows[self.window], everyone.take(self.window)
        Y = coded(latest.y, panel.classes)
        model = self.model = Model(panel, adapted(panel, batch, Y), [])
        model.labels, model.evidence, model.weight_unit = len(rows), float(recency.sum()), float(rows.weight.mean())
        model.recent_values = model.recent_values if classify else rows.y[-RECENT_VALUES:]
        if classify and panel.active:
            census = (
                facts.observed >= CENSUS_ROWS
                and facts.total >= CENSUS_SHARE * facts.observed
                and facts.observed > facts.total - 1
                and np.count_nonzero(Y.any(axis=0)) > 1
            )
            model.sampling = Sampling(Y[~latest.picked], panel.answer(batch)[~latest.picked], panel.expected, census)
        self.trust = np.ones(len(rows)) if self.codes is None else self._trust()
        model.learners = before.learners if before else self._learners()
        if facts.learner is not None:
            reused = before.stand_in if before else None
            model.stand_in = StandIn(facts.learner, facts.sources, latest, panel.classes, facts.learner_design, reused)
        weights = rows.stands_for(self.window, self.weights, classify and self.codes is None)
        model.usual = np.average(Y, axis=0, weights=weights) if model.fair else panel.expected
        described = model.describe(batch, latest.serial)
        labels = model.labelled(latest, described.start, weights * self.trust[self.window])
        model.posterior, F, doubt = Posterior.fit(panel, model.likelihood, model.weighted, described, labels)
        if self.codes is not None:
            F, doubt = self._with_sites(described, labels, F, doubt)
        counted = weights * ~latest.picked
        if isinstance(model.likelihood, ManyClasses) and labels.fair:
            model.likelihood.learn_power(F, described.start, Y, counted)
        # The score is of the target, and not of a sample that was chosen by class.
        tested = Tested(latest, batch, described, F - labels.offset, doubt)
        model.validation = Validation(model.scored(tested, weights))
        if before and before.worth and len(rows) > WORTH_UNTIL:
            model.worth, model.changed = before.worth, before.changed
        elif model.fair and np.count_nonzero(counted[::2]) >= NEEDED // 2 and not model.stand_in:
            answers = model.likelihood.answer(F, described.start)
            model.worth = estimate_worth(
                panel, model.likelihood, model.weighted, described, labels, answers, counted, facts.total
            )
            model.changed = changed_columns(panel, batch, Y, described.scale) if panel.active else []

    def _learners(self) -> list[Any]:
        model, weights = self.model, self.weights * self.trust
        if model.sampling and model.sampling.odds is not None:
            weights = weights / model.sampling.odds[np.searchsorted(model.panel.classes, self.rows.y)]
            weights = np.minimum(weights / weights.mean(), 10.0)
        return [e for kind in OF_THE_LABELS if (e := kind.fit(model.panel, self.rows, self.everyone, weights))]

    def _trust(self) -> np.ndarray:
        """A site whose labels are wrong, or that has most of them, must not sway the rest."""
        assert self.codes is not None
        model, panel = self.model, self.model.panel
        start = self.everyone.in_chunks(panel.start)
        errors = (coded(self.rows.y, panel.classes) - model.likelihood.answer(start, start)) / model.likelihood.scale(
            start
        )[:, None]
        errors = errors - (np.median(errors, axis=0) if panel.classes is None else 0.0)
        self.reliability = reliability(self.codes, (errors**2).sum(axis=1)) if panel.active else np.ones(len(errors))
        _, which, counts = np.unique(self.codes, return_inverse=True, return_counts=True)
        return self.reliability * np.minimum(FLOOD * max(np.median(counts), NEEDED) / counts, 1.0)[which]

    def _with_sites(
        self, described: Described, labels: Labelled, F: np.ndarray, doubt: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit the sites to what the shared correction leaves, and that again to what the sites leave."""
        model, rows, codes, window = self.model, self.rows, self.codes, self.window
        assert codes is not None and model.posterior
        effects, own = SiteEffects(model.panel, model.posterior.noise), latest_of_each(codes)
        if not len(own):
            model.effects = effects
            return F, doubt
        parts = [
            model.describe(self.everyone.take(at), rows.serial[at]) for at in np.array_split(own, -(-len(own) // CHUNK))
        ]
        Z = np.vstack([effects.features(part) for part in parts])
        theirs = Described(
            *(
                np.concatenate(
                    [getattr(part, name) for part in parts], dtype=np.float32 if name == "features" else float
                )
                for name in Described._fields
            )
        )
        given = model.labelled(rows[own], theirs.start, self.weights[own])
        _, in_window, in_own = np.intersect1d(window, own, return_indices=True)
        added = np.zeros_like(F)
        for turn in range(SITE_PASSES):
            if turn:
                moved = labels._replace(offset=labels.offset + added)
                model.posterior, F, doubt = Posterior.fit(
                    model.panel, model.likelihood, model.weighted, described, moved
                )
            posterior = model.posterior
            shared = (
                theirs.scores @ posterior.experts
                + posterior.constant
                + theirs.features @ posterior.weights.astype(np.float32)
                + given.offset
            )
            shared[in_own] = (F - added)[in_window]
            F = F - added
            effects, held_out, site_doubt = effects.fitted(
                model.likelihood, Z, theirs.scale, shared, given, codes[own], self.reliability[own]
            )
            added = np.zeros_like(F)
            added[in_window] = held_out[in_own]
        doubt = doubt.copy()
        doubt[in_window] += site_doubt[in_own]
        losses = np.full(len(rows), np.nan)
        losses[own] = model.losses(
            Tested(rows[own], self.everyone, theirs, shared + held_out - given.offset, site_doubt)
        )
        model.effects = effects.noted(codes, losses, self.reliability)
        return F + added, doubt


FLOOD = 4.0
SITE_PASSES = 2
