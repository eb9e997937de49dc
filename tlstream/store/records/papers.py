"""The papers' other estimators."""

from __future__ import annotations

from tlstream.store.records.record import Record, field
from tlstream.store.records.svm import Estimator, Kernel, KernelParameters, Nystroem, Pool
from tlstream.store.records.types import Class, Flags, Floats, Generator, Integers, Labels, Matrix, Seed


class KMM(Estimator, binds="tlstream.methods.kmm:KMM"):
    """Kernel mean matching."""

    gamma: float | None = field("The kernel's coefficient, as given.")
    bound: float = field("The largest weight.")
    ridge: float = field("The pull of the weights towards 1.")
    n_components: int = field("The landmarks.")
    random_state: Seed = field("The seed.")
    gamma_: float = field("The coefficient in use.")
    weights_: Floats = field("β, for each source row.")
    effective_size_: float = field("(Σβ)² / Σβ².")
    mmd_before_: float = field("The maximum mean discrepancy without the weights.")
    mmd_after_: float = field("And with them.")
    overlap_: bool = field("Whether the weighted source comes near the target.")


class ClassMoments(Record, binds="tlstream.methods.moments:ClassMoments"):
    """Each class's weighted moments."""

    classes: list[Class] = field("The classes, in the order in which they came.")
    counts: Floats = field("Their total weights.")
    means: Floats = field("Classes by columns.")
    covariances: Floats = field("A matrix for each class, with its count as the divisor.")


class ClassRows(Record, binds="tlstream.methods.class_rows:ClassRows"):
    """What `TLMPM` keeps of one domain's rows."""

    seen: int = field("How many there have been.")
    counts: dict[Class, float] = field("Each class's total weight.")
    means: dict[Class, Floats] = field("Each class's mean.")
    pools: dict[Class, Pool] = field("A sample of each class.")


class MPMPlanes(Record, binds="tlstream.methods.mpm:Planes"):
    """A TL-MPM hyperplane aᵀz = b for each pair of classes."""

    classes: list[Class] = field("The classes.")
    known: Flags = field("Which of them have rows in either domain.")
    pairs: Integers = field("The two classes' numbers, for each pair.")
    normals: Floats = field("a, which points to the pair's first class.")
    offsets: Floats = field("b.")
    spreads: Floats = field("σx, σy and λτ, for each pair.")
    transfer: float = field("λ.")
    shrinkage: float = field("How many target rows a source class's moments count for.")
    ridge: float | Floats = field("ρ, for all features or for each.")
    eta: float = field("The first class's share of the transfer term in b.")
    tol: float = field("The gain at which a solve ends.")


class TLMPM(KernelParameters, Estimator, binds="tlstream.methods.tlmpm:TLMPM"):
    """The transfer minimax probability machine."""

    transfer: float | None = field("λ, as given.")
    shrinkage: float | None = field("The rows that a source class's moments count for, as given.")
    ridge: float | None = field("ρ, as given.")
    eta: float = field("The later class's share of the transfer term.")
    n_components: int = field("The most features.")
    classes_: Labels = field("The classes, sorted.", optional=True)
    planes_: MPMPlanes = field("The classifier.", optional=True)
    alpha_: Floats = field("Each pair's worst-case accuracy.", optional=True)
    features_: Nystroem | None = field("The map to features; None for the columns as they are.", optional=True)
    origin_: Floats | None = field("What is subtracted from each row before that map.", optional=True)
    target_: ClassRows = field("The target's rows.", optional=True)
    source_: ClassRows = field("The source's rows.", optional=True)
    source_means_: dict[Class, Floats] = field("The source's means, if given in place of rows.", optional=True)
    target_moments_: ClassMoments = field("The target's moments, in the features.", optional=True)
    source_moments_: ClassMoments = field("The source's, likewise.", optional=True)
    transfer_: float = field("λ in use.", optional=True)
    shrinkage_: float = field("The shrinkage in use.", optional=True)
    ridge_: float = field("ρ in use.", optional=True)
    chosen_: dict[str, float] = field("What the last search chose for those three.", optional=True)
    searched_at_: tuple[int, ...] = field("The domains' sizes at that search.", optional=True)
    rng_: Generator = field("For the samples and the landmarks.", optional=True)


class MultiTaskSVM(KernelParameters, Estimator):
    C: float | None = field("The cost of a loss, as given.")
    mu: float | None = field("μ, as given.")
    reweight: bool | None = field("Whether KMM weighs the sources' rows, as given.")
    tol: float = field("The solver's stopping gap.")
    C_: float = field("C in use.", optional=True)
    mu_: float = field("μ in use.", optional=True)
    reweight_: bool = field("Whether KMM's weights are in use.", optional=True)
    weights_: Floats = field("Each row's weight in the fit.", optional=True)
    overlap_: dict[int, bool] = field("Whether each source overlaps the target.", optional=True)
    kernel_: Kernel = field("The kernel.", optional=True)
    support_: Integers = field("The support vectors' positions among the rows.", optional=True)
    support_vectors_: Matrix = field("Their rows.", optional=True)
    dual_coef_: Matrix = field("Their coefficients, with a line for each pair or output.", optional=True)
    intercept_: Floats = field("The bias of each.", optional=True)


class TransferSVC(MultiTaskSVM, binds="tlstream.methods.parameter:TransferSVC"):
    """Parameter transfer, for classes."""

    classes_: Labels = field("The classes, sorted.", optional=True)


class TransferSVR(MultiTaskSVM, binds="tlstream.methods.parameter:TransferSVR"):
    """Parameter transfer, for amounts."""

    epsilon: float = field("The error that costs nothing, in standard deviations.")
    y_mean_: float | Floats = field("Each output's mean.", optional=True)
    y_scale_: float | Floats = field("And its standard deviation.", optional=True)


class MatMHKS(Estimator, binds="tlstream.methods.matrix.matmhks:MatMHKS"):
    """The classifier uᵀAv + v₀, for each pair of classes."""

    ridge: float = field("The paper's c.")
    shape: tuple[int, int] | list[int] | None = field("The matrices' shape, as given.")
    max_iter: int = field("The most rounds.")
    tol: float = field("The movement of the margins at which fitting stops.")
    classes_: Labels = field("The classes, sorted.", optional=True)
    shape_: tuple[int, int] = field("The shape in use.", optional=True)
    left_: Floats = field("u.", optional=True)
    right_: Floats = field("v.", optional=True)
    intercept_: Floats = field("v₀.", optional=True)
    objective_: Floats = field("The objective's last value.", optional=True)
    n_iter_: Integers = field("The rounds taken.", optional=True)


class CBCMatMHKS(MatMHKS, binds="tlstream.methods.matrix.matmhks:CBCMatMHKS"):
    """With a between-class term from cluster centres."""

    between: float = field("The paper's λ.")
    n_clusters: int = field("The paper's k.")
    random_state: Seed = field("The seed of k-means.")
    cluster_centers_: list[Floats] = field("Each class's centres, flat.", optional=True)


class Sketch(Record, binds="tlstream.methods.copies:Sketch"):
    """Fixed random directions of the standardised columns, in which copies of a row are found."""

    unit: Floats = field("Each column's scale.")
    centre: Floats = field("Its mean, in that scale.")
