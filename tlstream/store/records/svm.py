"""Kernels, samples and `MarkovSVC`."""

from __future__ import annotations

from typing import Any

from tlstream.store.records.record import Record, field
from tlstream.store.records.types import Class, Flags, Floats, Generator, Integers, Labels, Matrix, Seed


class Estimator(Record):
    n_features_in_: int = field("The number of columns.", optional=True)
    feature_names_in_: Labels = field("Their names, after a table.", optional=True)


class Kernel(Record, binds="tlstream.kernels.kernel:Kernel"):
    """A kernel function."""

    name: str = field("rbf, laplacian, linear or poly.")
    gamma: float = field("Its coefficient.")
    degree: int = field("A polynomial's degree.")
    coef0: float = field("A polynomial's constant.")


class Nystroem(Record, binds="tlstream.kernels.nystroem:Nystroem"):
    """The features k(x, landmarks) · projection."""

    kernel: Kernel = field("k.")
    landmarks: Matrix = field("One row for each.")
    projection: Floats = field("The inverse root of their Gram matrix: landmarks by features.")


class Pool(Record, binds="tlstream.kernels.pool:Pool"):
    """A uniform sample of a stream: the rows with the least random keys."""

    size: int = field("The most rows that it keeps.")
    by_class: bool = field("Whether the classes share that room equally.")
    X: Matrix | None = field("The rows; None before the first.")
    y: Labels = field("Their labels.")
    keys: Floats = field("Their keys.")
    sample_weight: Floats = field("The weights that they came with.")
    counts: dict[Class, int] = field("How many rows of each class the stream has had; all under 0 without classes.")


class Rows(Record, binds="tlstream.kernels.rows:Rows"):
    """Rows less an origin, as CSR in float32."""

    parts: tuple[Integers, Integers, Floats] = field("Each row's start, and the entries' columns and values.")
    width: int = field("The number of columns.")


class Examples(Record, binds="tlstream.methods.svm.examples:Examples"):
    """Labelled rows in an SVM."""

    rows: Rows = field("The rows.")
    labels: Integers = field("Their classes' numbers.")
    positions: Integers = field("Their places in the stream; -1 for a row that was primed or stands for several.")
    tallies: Floats = field("Three lines: the weight that arrived, the weight that was primed, and the copies merged.")


class Archive(Record, binds="tlstream.methods.svm.archive:Archive"):
    """A sample of rows that were set aside, weighted to stand for all of them."""

    capacity: int = field("The most rows that it keeps.")
    parts: list[Examples] = field("The rows.")
    thresholds: Floats = field("For each class, τ: a row of weight w stays with the chance w / τ.")


class Machines(Record, binds="tlstream.methods.svm.machines:Machines"):
    """One SVM for each pair of classes."""

    kernel: Kernel = field("The kernel.")
    C: float = field("The cost of a margin violation.")
    pool: Examples = field("The rows in or near a margin.")
    alpha: Floats = field("The dual variables: rival class by row.")
    sums: Floats = field("The decision values without their bias, likewise.")
    bias: Floats = field("Rival class by own class; ±1e9 against itself and against a class without rows.")
    present: Flags = field("Which classes have rows.")


class MarkovLearner(Record, binds="tlstream.methods.svm.learner:Learner"):
    """The state of an SVM that learns a stream."""

    machines: Machines = field("The SVMs.")
    archive: Archive = field("Rows safely outside the margin.")
    shunned: Archive = field("Rows that the chain or the budget turned away.")
    budget: int = field("The most support vectors.")
    tol: float = field("The solver's stopping gap.")
    patience: int = field("Rejections in a row after which the chain accepts.")
    rng: Generator = field("For the chain and the samples.")
    offered: int = field("Rows offered so far, which sets the size of the next subset.")
    surprises: Floats = field("Each class's margin violators since the archive was last offered again.")


class PaperLearner(MarkovLearner, binds="tlstream.methods.svm.misvm:PaperLearner"):
    """The M-ISVM paper's learner, or one of its baselines."""

    sampler: str = field("m-isvm, iid or x-isvm.")
    subsets: int = field("The paper's T.")
    length: int = field("The paper's N.")
    boost: float = field("The paper's q.")


class KernelParameters(Record):
    kernel: str = field("The kernel's name.")
    gamma: float | str | None = field("Its coefficient, as given.")
    degree: int = field("A polynomial's degree.")
    coef0: float = field("A polynomial's constant.")
    random_state: Seed = field("The seed.")


class MarkovSVC(KernelParameters, Estimator, binds="tlstream.methods.svm.markov_svc:MarkovSVC"):
    """The estimator. As a `learner` that is yet to be fitted, it has only its parameters."""

    C: float = field("The cost of a margin violation.")
    probability: bool = field("Whether it calibrates while learning.")
    tol: float = field("The solver's stopping gap.")
    class_weight: dict[Class, float] | str | None = field("Factors on each class's C.")
    decision_function_shape: str = field("ovr or ovo.")
    budget: int = field("The most support vectors.")
    sampler: str = field("How rows are chosen.")
    n_subsets: int = field("The paper's T.")
    chain_length: int = field("The paper's N.")
    patience: int = field("Rejections in a row after which the chain accepts.")
    boost: float = field("The paper's q.")
    n_jobs: int | None = field("The threads.")
    learner_: MarkovLearner = field("What it has learned.", optional=True)
    classes_: Labels = field("The classes, sorted.", optional=True)
    origin_: Floats = field("What is subtracted from each row.", optional=True)
    slopes_: Floats | None = field("For each winning class, the slope from scores to log odds.", optional=True)
    n_rows_seen_: int = field("The length of the stream.", optional=True)
    sparse_: bool = field("Whether the rows were sparse.", optional=True)
    warm_up_: tuple[Any, ...] = field("All rows, labels and weights, while too few to settle gamma.", optional=True)
