"""The fitted model: a panel, the experts that learn from labels, the correction and the sites' own. It is immutable."""

import copy
from typing import Any, NamedTuple

import numpy as np

from tlstream.transfer.correction.likelihoods import Likelihood, Numbers
from tlstream.transfer.correction.posterior import Described, Labelled, Posterior, describe
from tlstream.transfer.correction.priors import level_variance
from tlstream.transfer.experts.custom import CustomLearner
from tlstream.transfer.experts.learning import LearningExpert
from tlstream.transfer.experts.svm import SourceSVM
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.labels.log import LabelBatch
from tlstream.transfer.labels.outliers import implausible
from tlstream.transfer.labels.sampling import Sampling, reweighted
from tlstream.transfer.panel import Panel
from tlstream.transfer.scoring.intervals import Calibration
from tlstream.transfer.scoring.validation import Validation, losses
from tlstream.transfer.sites.effects import SiteEffects, latest_of_each
from tlstream.transfer.training import coded


class Tested(NamedTuple):
    """Labelled rows, and their latent scores from a model that has not learned them, with the variance of those."""

    rows: LabelBatch
    batch: Batch
    described: Described
    F: np.ndarray
    variance: np.ndarray


class Model:
    """Made by `fitting.fit_model`."""

    def __init__(self, panel: Panel, likelihood: Likelihood, learners: list[LearningExpert]) -> None:
        self.panel, self.likelihood, self.learners = panel, likelihood, learners
        self.prior_variance = level_variance(panel)
        self.posterior: Posterior | None = None
        self.effects: SiteEffects | None = None
        self.custom: CustomLearner | None = None
        self.sampling: Sampling | None = None
        self.validation, self.calibration = Validation({}), Calibration(panel.residuals, panel.moved)
        self.usual, self.weight_unit = panel.expected, 1.0
        """What one would say without looking at a row; and the labels' mean weight."""
        self.set_aside, self.labels, self.evidence = 0, 0, 0.0
        """The implausible labels; those that count; and what drift had left of them at the last fit."""
        self.recent_values = np.empty((0, len(panel.usual)))
        """A regression's latest plausible labels, against which new ones are judged."""
        self.worth: dict[str, Any] | None = None
        self.worth_at = 0
        self.changed: list[tuple[int, float]] = []

    @property
    def weighted(self) -> list[LearningExpert]:
        return [expert for expert in self.learners if expert.weight]

    @property
    def fair(self) -> bool:
        return self.sampling is None or self.sampling.fair

    def describe(self, batch: Batch, serials: np.ndarray | None = None) -> Described:
        return describe(self.panel, self.likelihood, self.weighted, batch, serials)

    def answer(self, batch: Batch) -> np.ndarray:
        """Probabilities or outputs."""
        if self.custom:
            return self.custom.answer(batch.X)
        F = start = self.panel.start(batch)
        if self.effects:
            F = self.latent(batch, self.describe(batch))
        elif self.posterior and self.labels:
            F = self.posterior.predict(self.panel, self.likelihood, self.weighted, batch)
        return self.answer_for(F, start)

    def answer_for(self, F: np.ndarray, start: np.ndarray) -> np.ndarray:
        """From latent scores, allowing for what is not yet known of their level."""
        told = self.posterior and self.labels and (self.sampling is None or self.sampling.odds is None)
        variance = self.posterior.level_variance if self.posterior and told else self.prior_variance
        return self.likelihood.answer(self.likelihood.averaged(F, variance), start)

    def latent(self, batch: Batch, rows: Described) -> np.ndarray:
        assert self.posterior
        F = self.posterior.latent(rows)
        return F + self.effects.latent(rows, batch.site_moments.codes(batch.X)) if self.effects else F

    def latent_variance(self, batch: Batch, rows: Described) -> np.ndarray:
        """The variance of `latent`."""
        assert self.posterior
        variance = np.maximum(np.vecdot(self.posterior.times_covariance(rows.features), rows.features), 0.0)
        if self.effects:
            variance += (self.effects.covariance_root(rows, batch.site_moments.codes(batch.X)) ** 2).sum(axis=1)
        return variance

    def deviation(self, batch: Batch, scale: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The standard deviation of a regression's label around its prediction, for each output."""
        noise = (
            self.effects.noise if self.effects else self.posterior.noise if self.posterior else self.likelihood.noise
        )
        assert self.panel.extent and noise and isinstance(self.likelihood, Numbers)
        latent = np.sqrt(noise * scale**2 + variance) * np.sqrt(1 + self.panel.extent.beyond(batch) ** 2)
        return latent[:, None] * self.likelihood.unit

    def interval(self, batch: Batch, coverage: float) -> np.ndarray:
        """In the shape (rows, outputs, 2). It always holds the prediction."""
        rows = self.describe(batch)
        if not self.posterior:
            return self.bounds(batch, rows, rows.start, np.zeros(len(batch)), coverage)
        return self.bounds(batch, rows, self.latent(batch, rows), self.latent_variance(batch, rows), coverage)

    def bounds(self, batch: Batch, rows: Described, F: np.ndarray, variance: np.ndarray, coverage: float) -> np.ndarray:
        assert isinstance(self.likelihood, Numbers)
        said = self.custom.answer(batch.X) if self.custom else self.likelihood.answer(F, rows.start)
        errors, weights = (
            self.validation.columns.get("errors", said[:0]),
            self.validation.columns.get("weights", variance[:0]),
        )
        low, high = self.calibration.quantiles(errors, weights, coverage)
        reach = self.deviation(batch, rows.scale, variance)[:, :, None] * np.column_stack(
            [np.minimum(low, 0), np.maximum(high, 0)]
        )
        return np.maximum(said[:, :, None] + reach, np.minimum(self.likelihood.floor, said)[:, :, None])

    def alone(self, name: str, batch: Batch) -> np.ndarray:
        """What the experts of this name say. Those of several sources count by their rows."""
        if name == "learner" and self.custom:
            return self.custom.answer(batch.X)
        experts: list[Any] = [expert for expert in self.learners if expert.name == name]
        rows, learned = [1] * len(experts), bool(experts)
        for (own, source), expert in self.panel.experts.items():
            if own == name and not learned:
                svm = self.panel.experts.get(("source", source))
                experts, rows = (
                    [*experts, expert],
                    [*rows, svm.summary.sample.rows if isinstance(svm, SourceSVM) else 1],
                )
        scores = np.add.reduce(
            [expert.scores(batch) * (count / sum(rows)) for expert, count in zip(experts, rows, strict=True)]
        )
        if isinstance(self.likelihood, Numbers):
            return np.maximum(scores, self.likelihood.floor)
        if experts[0].exact:
            return scores
        F = self.panel.likelihood.latent(scores, False)
        return self.panel.likelihood.answer(F, F)

    def labelled(self, rows: LabelBatch, start: np.ndarray, weights: np.ndarray) -> Labelled:
        Y, likelihood = coded(rows.y, self.panel.classes), self.likelihood
        if self.sampling is None or self.sampling.odds is None:
            return Labelled(Y, weights, np.zeros_like(start), True)
        P = likelihood.answer(start, start)
        return Labelled(
            Y, weights, likelihood.latent(reweighted(P, self.sampling.odds), True) - likelihood.latent(P, True), False
        )

    def test(self, rows: LabelBatch, site_moments: Any) -> Tested:
        batch = Batch(rows.X, site_moments)
        described = self.describe(batch, rows.serial)
        variance = self.latent_variance(batch, described) if self.panel.classes is None else np.zeros(len(rows))
        return Tested(rows, batch, described, self.latent(batch, described), variance)

    def plausible(self, rows: LabelBatch) -> np.ndarray:
        """A mask of those among new labels that are no placeholders."""
        if self.panel.classes is not None:
            return np.ones(len(rows), bool)
        return ~implausible(np.vstack([self.recent_values, rows.y]), self.panel.known)[-len(rows) :]

    def scored(self, tested: Tested, weights: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of `Validation` for these rows."""
        (rows, batch, described, F, variance), panel = tested, self.panel
        answers = self.answer_for(F, described.start)
        if self.custom:
            answers = self.custom.held_out.over(rows.serial, self.custom.answer(rows.X))
        columns = {
            "Y": coded(rows.y, panel.classes),
            "answers": answers,
            "baseline": np.tile(self.usual, (len(rows), 1)),
        }
        if panel.active:
            columns["no_labels"] = panel.likelihood.answer(
                panel.likelihood.averaged(described.start, self.prior_variance), described.start
            )
        if panel.has_sources:
            columns["source_only"] = self.alone("source", batch)
        if ("incumbent", "") in panel.experts:
            said = self.alone("incumbent", batch)
            columns["incumbent"] = np.where(np.isnan(said), columns["no_labels"], said)
        if panel.classes is None:
            columns["errors"] = (rows.y - answers) / self.deviation(batch, described.scale, variance)
        kind = float if panel.classes is None else np.float32
        return {name: column[~rows.picked].astype(kind) for name, column in columns.items()} | {
            "weights": weights[~rows.picked]
        }

    def losses(self, tested: Tested) -> np.ndarray:
        """Each row's mistake or error, and NaN for one that `ask` picked."""
        classes, answers = self.panel.classes, self.answer_for(tested.F, tested.described.start)
        own = losses(answers, coded(tested.rows.y, classes), None if classes is None else np.ones(len(classes)))
        return np.where(tested.rows.picked, np.nan, own)

    def updated(self, tested: Tested) -> "Model":
        """After a few more labels, at a fixed cost."""
        assert self.posterior
        (rows, batch, described, F, _), model = tested, copy.copy(self)
        weights = rows.weight / self.weight_unit
        labels = self.labelled(rows, described.start, weights)
        if self.effects:
            codes = batch.site_moments.codes(rows.X)
            trust = self.effects.trust(codes)
            unsure = (self.effects.covariance_root(described, codes) ** 2).sum(axis=1)
            clear = self.effects.clarity(self.likelihood, F, labels.Y, described.scale, unsure)
            labels = labels._replace(
                offset=labels.offset + F - self.posterior.latent(described), weights=weights * trust * clear
            )
            model.effects = self.effects.noted(codes, self.losses(tested), trust)
        model.validation = self.validation.extended(self.scored(tested, weights))
        model.posterior = self.posterior.updated(self.likelihood, described, labels)
        model.learners = [expert.updated(rows, batch) for expert in self.learners]
        model.labels = self.labels + len(rows)
        return model

    def with_sites_refitted(self, rows: LabelBatch, site_moments: Any) -> "Model":
        """`rows` are all the held labels of some sites."""
        rows = rows[latest_of_each(site_moments.codes(rows.X))] if rows else rows
        if not (self.effects and self.posterior and rows and (rows := rows[np.flatnonzero(self.plausible(rows))])):
            return self
        model, described = copy.copy(self), self.describe(Batch(rows.X, site_moments), rows.serial)
        labels, Z = (
            self.labelled(rows, described.start, rows.weight / self.weight_unit),
            self.effects.features(described),
        )
        shared, codes = self.posterior.latent(described) + labels.offset, site_moments.codes(rows.X)
        model.effects = self.effects.fitted(self.likelihood, Z, described.scale, shared, labels, codes, None)[0]
        return model

    def weights(self) -> dict[tuple[str, str], float]:
        """Each expert's share of the answer, by name and source."""
        keys = [*self.panel.active, *((expert.name, "") for expert in self.weighted)]
        weights = np.maximum(self.posterior.experts if self.posterior else self.panel.weights, 0.0)
        shares = dict(zip(keys, (weights / max(weights.sum(), 1.0)).tolist(), strict=True))
        rest = 1 - sum(shares.values())
        return shares | ({("correction", ""): rest} if rest > 1e-9 else {})
