"""The experts. They are fits: they hold every setting that they answer by, and the facts can make them again."""

from __future__ import annotations

from tlstream.store.records.bases import Basis, Block, Design, Expansion, Forest, Neighbours, OneHot, View
from tlstream.store.records.facts import SourceSummary
from tlstream.store.records.papers import ClassMoments, MPMPlanes
from tlstream.store.records.record import Record, field
from tlstream.store.records.svm import Estimator
from tlstream.store.records.types import Floats, Integers, Labels


class Expert(Record):
    unexplained: float = field("The share of the labels' variance that it missed on the source's held-out rows.")


class OfOwnClasses(Expert):
    spread: Floats | None = field("Its own classes by the model's, 0 or 1; None for amounts.")


class SourceSVM(Expert, binds="tlstream.transfer.experts.svm:SourceSVM"):
    """`source`."""

    summary: SourceSummary = field("The source.")
    classes: Labels | None = field("The model's classes.")


class SourceTrees(OfOwnClasses, binds="tlstream.transfer.experts.trees:Trees"):
    """`trees`."""

    forest: Forest = field("The boosted trees.")
    start: Floats = field("The scores that they are added to.")
    own: Labels | None = field("The source's classes.")


class AdditiveExpert(OfOwnClasses, binds="tlstream.transfer.experts.additive:Additive"):
    """`additive`."""

    basis: OneHot = field("The bins.")
    effects: Floats = field("Each bin's scores.")
    start: Floats = field("The scores that they are added to.")


class LinearExpert(OfOwnClasses, binds="tlstream.transfer.experts.linear:Linear"):
    """`linear`."""

    view: View = field("The features.")
    coef: Floats = field("Their weights.")
    start: Floats = field("The intercept.")


class ParameterTransfer(Expert, binds="tlstream.transfer.experts.transfer:ParameterTransfer"):
    """`transfer`: kernel ridge regression on the source, with KMM's weights."""

    basis: Expansion = field("The features.")
    coef: Floats = field("Their weights.")
    difference: Block = field("The features in which the target may differ.")


class AlignedExpert(Expert, binds="tlstream.transfer.experts.aligned:Aligned"):
    """`aligned`."""

    terms: list[tuple[Expansion, Floats]] = field("Features and their weights. The scores are the sum over all.")


class GraphExpert(Expert, binds="tlstream.transfer.experts.graph:GraphSmoothed"):
    """`graph`."""

    near: Neighbours = field("Rows of the target.")
    labels: Floats = field("Their scores, smoothed over their graph.")


class NeighboursExpert(Expert, binds="tlstream.transfer.experts.neighbours:NearestRows"):
    """`neighbours`."""

    near: Neighbours = field("Rows of the source.")
    labels: Floats = field("What each adds to the scores.")
    basis: Expansion = field("The features of a smooth term.")
    coef: Floats = field("Their weights.")


class IncumbentExpert(OfOwnClasses, binds="tlstream.transfer.experts.incumbent:Incumbent"):
    """`incumbent`."""

    columns: Integers = field("The encoded columns of its scores.")


class HeldOut(Record, binds="tlstream.transfer.experts.learning:HeldOut"):
    """What an expert said of labelled rows while it did not know their labels."""

    serials: Integers = field("The rows' serials, sorted.")
    scores: Floats = field("Its scores.")


class LearningExpert(Record):
    weight: float = field("Its share of the opinion that the correction starts from.")


class CrossFitted(LearningExpert):
    held_out: HeldOut = field("Its scores for the labels that it has learned.")


class TransferAlone(LearningExpert, binds="tlstream.transfer.experts.transfer_alone:TransferAlone"):
    """`transfer` when it is asked alone: the sources' mean scores, plus a difference."""

    sources: list[ParameterTransfer] = field("One for each source.")
    weights: Floats = field("On the features of the first one's `difference`.")
    level: Floats = field("A shift of the scores.")


class MinimaxSpace(Basis, binds="tlstream.transfer.experts.tlmpm:MinimaxSpace"):
    """The features of TL-MPM: basis · coef."""

    basis: Expansion = field("Kernel features.")
    coef: Floats = field("Their leading directions.")
    source: ClassMoments | None = field("The sources' moments there.")


class MinimaxExpert(CrossFitted, binds="tlstream.transfer.experts.tlmpm:Minimax"):
    """`tlmpm`."""

    space: MinimaxSpace = field("The features.")
    classes: Labels = field("The model's classes.")
    moments: ClassMoments = field("The labels' moments.")
    source_counts: Floats = field("How many labels each class of the sources counts for.")
    planes: MPMPlanes = field("The classifier.")


class TargetSVM(CrossFitted, binds="tlstream.transfer.experts.target_svm:TargetSVM"):
    """`target_svm`."""

    summary: SourceSummary = field("The SVM, without its pool.")
    classes: Labels | None = field("The model's classes.")


class TargetTrees(CrossFitted, binds="tlstream.transfer.experts.target_trees:TargetTrees"):
    """`target_trees`."""

    panel: Basis = field("The `Panel` whose opinion the trees correct.")
    level: Floats = field("A shift of that opinion.")
    least: float = field("What is added to its probabilities before their log odds are taken.")
    forest: Forest = field("The boosted trees.")


class StandIn(Record, binds="tlstream.transfer.experts.custom:CustomLearner"):
    """`learner`, which answers in the model's place."""

    design: Design = field("Its columns.")
    classes: Labels | None = field("The model's classes.")
    fitted: Estimator | None = field("The estimator; None until there are two classes.")
    held_out: HeldOut = field("Its scores for the labels that it has learned.")
