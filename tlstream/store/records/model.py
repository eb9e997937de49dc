"""The fitted model, which corrects the experts' opinion, and the estimators that hold it beside their facts."""

from __future__ import annotations

from typing import Any

from tlstream.store.records.bases import Basis, Block, Design, SiteLikeness
from tlstream.store.records.experts import Expert, LearningExpert, MinimaxSpace, StandIn
from tlstream.store.records.facts import (
    ClassOrder,
    Copies,
    DriftLog,
    KnownIds,
    LabelLog,
    RowDrift,
    RowEncoder,
    SiteMoments,
    SiteNames,
    SiteTable,
    SourceSummary,
)
from tlstream.store.records.record import Record, field
from tlstream.store.records.svm import Estimator, Pool
from tlstream.store.records.tables import Schema
from tlstream.store.records.types import Class, Flags, Floats, Generator, Integers, Json, Labels, Seed


class TransferEstimator(Estimator):
    site: str | int | None = field("The column of sites, as given.")
    incumbent: Any = field("The incumbent's column or columns, as given.")
    types: dict[str, str] | None = field("The columns' types, as given.")
    C: float | None = field("The SVMs' C, if given.")
    gamma: float | None = field("Their kernel's coefficient, if given.")
    budget: int | None = field("Their most support vectors, if given.")
    learner: Estimator | None = field("An estimator to answer in the model's place.")
    random_state: Seed = field("The seed.")
    schema_: Schema | None = field("None after arrays.", optional=True)
    encoder_: RowEncoder = field("How rows are read.", optional=True)
    engine_: TransferEngine = field("The facts and the model.", optional=True)


class TransferClassifier(TransferEstimator, binds="tlstream.transfer.classifier:TransferClassifier"):
    """The estimator for classes."""

    costs: dict[Class, float] | None = field("What it costs to miss each class.")


class TransferRegressor(TransferEstimator, binds="tlstream.transfer.regressor:TransferRegressor"):
    """The estimator for amounts."""

    output_shape_: tuple[int, ...] = field("The shape of one row's label.", optional=True)


class TransferEngine(Record, binds="tlstream.transfer.engine:Engine"):
    """The facts, and the model that was last fitted to them."""

    settings: Json = field("The task, the seed, the SVMs' settings, and each encoded column's kind.")
    classify: bool = field("Whether the labels are classes.")
    outputs: int = field("A regression's number of outputs.")
    rng: Generator = field("For the sample's keys and the order of labels.")
    classes: Labels | None = field("The classes so far, sorted.")
    declared: Labels | None = field("Those that were named in advance.")
    sources: dict[str, SourceSummary] = field("The sources, by name.")
    sample: Pool = field("Of the target's rows since the last drift.")
    observed: int = field("All target rows so far.")
    fresh_rows: int = field("Those since the last drift.")
    log: LabelLog = field("The labels.")
    ids: KnownIds = field("Their ids.")
    copies: Copies = field("The labels that repeat others.")
    edits: int = field("Grows whenever a label is changed, dropped or faded.")
    resets: int = field("How often the sample has begun afresh.")
    moved_at: int = field("The rows observed when they last moved.")
    uneven: bool = field("Whether the target comes one class after another.")
    rows_drift: RowDrift = field("Watches the rows.")
    tested: Floats = field("Watches the labels: the serial and loss of the latest, before they were learned.")
    drifts: DriftLog = field("What those two have found.")
    order: ClassOrder | None = field("None once a class has come back.")
    site_moments: SiteMoments | None = field("None without sites.")
    site_names: SiteNames = field("The sites' names.")
    learner: Estimator | None = field("The estimator that answers in the model's place, not fitted.")
    learner_design: Design | None = field("Its columns, once settled.")
    model: TransferModel | None = field("None until there is something to fit to.")
    progress: Progress = field("Which facts the model has taken in.")
    history: list[Json] = field("The points of the learning curve.")
    covered: Flags = field("Whether the latest labels fell within their 90% intervals.")


class Progress(Record, binds="tlstream.transfer.schedule:Progress"):
    """How far the facts had come when each part of the model was fitted."""

    classes: Labels | None = field("The classes, at the panel's fit.")
    sources: dict[str, dict[Class, int]] = field("Each source's rows of each class, then.")
    resets: int = field("The engine's `resets`, then.")
    target_rows: int = field("The target's rows, then.")
    has_sites: bool = field("Whether there were sites, then.")
    rebuilt_at: int = field("The rows observed, then.")
    patience: int = field("How many more must come before the next fit of the panel.")
    fades: int = field("The drifts, at the last fit.")
    trees: tuple[int, int] = field("The sample's size and the rows observed, at the fit of the sources' trees.")
    experts: tuple[int, int] = field("The next serial and the edits, at the fit of the experts that learn labels.")
    posterior: tuple[int, int] = field("The same, at the correction's.")
    serial: int = field("The first label that the model has not taken in.")


class TransferModel(Record, binds="tlstream.transfer.model:Model"):
    """What answers."""

    panel: Panel = field("The opinion before any label.")
    learners: list[LearningExpert] = field("The experts that learn labels.")
    likelihood: Likelihood = field("From latent scores to answers.")
    posterior: Posterior | None = field("The correction; None before any target row.")
    prior_doubt: float = field("The variance of the level before any label.", "prior_variance")
    effects: SiteEffects | None = field("The sites' own corrections.")
    stand_in: StandIn | None = field("Answers in place of all those.", "custom")
    calibration: Calibration = field("For intervals.")
    sampling: Sampling | None = field("Whether the labels are a fair sample.")
    validation: Validation = field("Held-out answers, for the score.")
    usual: Floats = field("What one would say without looking at a row.")
    weight_unit: float = field("The labels' mean weight.")
    labels: int = field("The labels that count.")
    set_aside: int = field("The implausible ones.")
    evidence: float = field("What drift had left of the labels at the last fit.")
    recent_values: Floats = field("A regression's latest plausible labels, by which new ones are judged.")
    worth: Json | None = field("What the source is worth, as `status` gives it.")
    worth_at: int = field("The number of labels at which that was measured.")
    changed: list[tuple[int, float]] = field(
        "The encoded columns whose effects differ most from the sources', and by how much."
    )


class Panel(Basis, binds="tlstream.transfer.panel:Panel"):
    """All that is fitted without a target label."""

    settings: Json = field("The engine's.")
    classes: Labels | None = field("The classes.")
    taught: Flags = field("Which of them the sources have enough rows of.")
    kinds: Integers | None = field("Each encoded column's kind.")
    design: Design = field("The columns for kernels and linear models.")
    experts: dict[tuple[str, str], Expert] = field("By name and source.")
    active: list[tuple[str, str]] = field("Those that have weight.")
    weights: Floats = field("Their weights.")
    offsets: Floats = field("What is added to their latent scores.")
    likeness: SiteLikeness | None = field("With sites, how far the experts that align them speak for the others.")
    unexplained: float = field("The least of the experts'.")
    kernel_share: float = field("The kernel experts' share, against those that go column by column.")
    likelihood: Likelihood = field("From latent scores to answers, before any label.")
    blocks: dict[str, Block] = field("The correction's features, by the name of their prior.")
    swaps: bool = field("Whether the opinion's own latent scores are features too.")
    minimax: MinimaxSpace | None = field("TL-MPM's features.")
    usual: Floats = field("The latent scores of the sources' mean label.")
    centre: Floats = field("The opinion's mean latent scores on the target.")
    spread: float = field("Their standard deviation.")
    expected: Floats = field("Its mean answer there.")
    moved: float = field("How far the target lies from the sources, which scales the priors.")
    shift: Shift = field("The same, in detail.")
    known: Floats | None = field("Quantiles of the sources' amounts, by which placeholders are told.")
    residuals: Floats | None = field("A source's held-out errors.")
    extent: Extent | None = field("For a regression, the range of the rows seen.")
    site_spread: float | None = field("How much the levels of a source's own sites differ, in units of the noise.")


class Shift(Record, binds="tlstream.transfer.shift:Shift"):
    """How the target's rows differ from the sources'."""

    reports: dict[str, Json] = field("KMM's figures for each source.")
    columns: list[tuple[int, float, float]] = field("An encoded column, and its means' gap before and after KMM.")
    typical: float = field("The median gap of the numbers, in standard deviations.")


class Extent(Record, binds="tlstream.transfer.shift:Extent"):
    """The range of each number. Intervals widen beyond it."""

    design: Design = field("The columns.")
    columns: Integers = field("Which of its outputs are numbers.")
    low: Floats = field("Their least values.")
    high: Floats = field("Their greatest.")
    unit: Floats = field("Their standard deviations.")
    farthest: float = field("The cap on a row's distance from that range.")


class Likelihood(Record):
    outputs: int = field("The number of latent scores.")
    noise: float | None = field("Their noise's variance; None where the curvature sets it.")


class NumberLikelihood(Likelihood, binds="tlstream.transfer.correction.likelihoods:Numbers"):
    """For amounts. The latent score is (y - centre) / unit."""

    centre: Floats = field("For each output.")
    unit: Floats = field("For each output.")
    floor: Floats = field("The least answer, for each output.")
    power: float = field("The noise grows as amount / typical to this power.")
    typical: float = field("The mean amount.")
    smallest: float = field("The least value of that ratio.")


class BinaryLikelihood(Likelihood, binds="tlstream.transfer.correction.likelihoods:TwoClasses"):
    """For two classes. The latent score is the log odds."""

    softness: float = field("The scale on which an expert's scores near 0 are bent into probabilities.")
    least: float = field("The floor under an exact probability.")
    most_shift: float = field("The most that uncertainty moves the log odds towards 0.")


class ClassesLikelihood(Likelihood, binds="tlstream.transfer.correction.likelihoods:ManyClasses"):
    """For more classes. The latent scores are linear in the probabilities."""

    knee: float = field("Scores below this are bent back above 0.")
    power: float = field("What the probabilities are raised to.")


class Posterior(Record, binds="tlstream.transfer.correction.posterior:Posterior"):
    """The correction: latent scores = the experts' · experts + constant + features · weights."""

    experts: Floats = field("A weight for each active expert.")
    constant: Floats = field("One for each latent score.")
    weights: Floats = field("Features by latent scores.")
    covariance: Floats = field("Of each column of `weights`, at the last fit.")
    gains: Floats = field("G, a row for each label since then. The covariance is now less by GᵀG.")
    noise: float = field("The labels' noise, as a variance.")


class SiteEffects(Record, binds="tlstream.transfer.sites.effects:SiteEffects"):
    """Each site's own weights, on a few of the correction's features and on the opinion."""

    table: SiteTable = field("A site's labels, how many were scored, their loss, its reliability, and its weights.")
    columns: Integers = field("Which of the correction's features.")
    blocks: Integers = field("The block of each weight.")
    usual: Floats = field("Each block's prior variance, before labels.")
    firmness: Floats = field("How firmly it is held to that.")
    variances: Floats = field("Its prior variance now.")
    information: Floats = field("The precision that one label adds to each weight.")
    most_labels: int = field("The most labels of one site that count.")
    noise: float = field("The labels' noise, as a variance.")
    centre: Floats = field("The mean of the opinion.")
    spread: float = field("Its standard deviation.")


class Calibration(Record, binds="tlstream.transfer.scoring.intervals:Calibration"):
    """The errors to expect before the target's own are many."""

    source: Floats | None = field("A source's held-out errors, at a mean square of 1; None for normal ones.")
    source_rows: float = field("How many of the target's errors they count for.")
    widening: float = field("The factor on them before any label.")


class Sampling(Record, binds="tlstream.transfer.labels.sampling:Sampling"):
    """Whether rows were labelled by their class."""

    fair: bool = field("False if so.")
    label_shares: Floats = field("The classes' shares among the labels.")
    expected_shares: Floats = field("And as predicted among the target's rows.")
    odds: Floats | None = field("Factors from the target's probabilities to a labelled row's; None if all are 1.")


class Validation(Record, binds="tlstream.transfer.scoring.validation:Validation"):
    """The latest labels that `ask` did not pick."""

    columns: dict[str, Floats] = field(
        "Their values and weights, and the held-out answers of the model and its rivals."
    )
