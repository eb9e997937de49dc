"""The `Transfer*` estimators and their facts: what they have been told, which nothing could compute again."""

from __future__ import annotations

from tlstream.store.records.bases import Design
from tlstream.store.records.papers import Sketch
from tlstream.store.records.record import Record, field
from tlstream.store.records.svm import Kernel, MarkovSVC, Nystroem, Pool
from tlstream.store.records.tables import Schema
from tlstream.store.records.types import Class, Flags, Floats, Integers, Labels, Matrix


class SourcePlan(Record, binds="tlstream.transfer.sources.summary:SourcePlan"):
    """The settings that all shards of a source share."""

    task: str = field("classify or regress.")
    design: Design = field("The SVM's columns.")
    unit: Floats = field("What each is divided by.")
    C: float = field("The SVM's C.")
    gamma: float = field("Its kernel's coefficient.")
    budget: int | None = field("Its most support vectors, if given.")
    class_weight: dict[Class, float] = field("Factors on the C of rare classes.")
    rows: int = field("How many rows the plan rests on; 0 if they held one class.")
    pool_rows: int = field("The size of the pool.")
    unexplained: float = field("The share of the labels' variance that such an SVM missed on held-out rows.")


class PoolSVR(Record, binds="tlstream.transfer.sources.svr:PoolSVR"):
    """Support vector regression: k(x, support) · coef + bias."""

    kernel: Kernel = field("k.")
    support: Matrix = field("The support vectors.")
    coef: Floats = field("Vectors by outputs.")
    bias: Floats = field("One for each output.")


class SourceSummary(Record, binds="tlstream.transfer.sources.summary:SourceSummary"):
    """A stream of labelled rows, as an SVM and a sample."""

    plan: SourcePlan = field("The settings.")
    seed: int = field("For the pool's keys and the SVM.")
    svm: MarkovSVC | PoolSVR | None = field("Of all rows for classes, and of the pool for amounts.")
    pool: Pool = field("The sample, as encoded rows.")
    preview: Pool | None = field("Rows drawn across the stream beforehand, until the pool shows as much.")
    odds: Floats | None = field("Factors that undo the class weights in the SVM's probabilities.")
    settled: bool = field("Whether the SVM is ready to answer for the latest rows.")
    weight_unit: float = field("What the rows' weights are divided by.")


class LabelBatch(Record, binds="tlstream.transfer.labels.log:LabelBatch"):
    """Labelled target rows."""

    X: Matrix = field("The encoded rows.")
    y: Labels = field("Their labels.")
    serial: Integers = field("Their order of arrival.")
    ids: Integers = field("Their ids; in a job, the `row` of the waiting rows.")
    named: Flags = field("Which have an id.")
    picked: Flags = field("Which were chosen by `ask`, and so are no fair test.")
    weight: Floats = field("Their weights.")


class LabelLog(Record, binds="tlstream.transfer.labels.log:LabelLog"):
    """The latest labelled rows, and a few older ones of each class."""

    by_class: bool = field("Whether the labels are classes.")
    size: int = field("The most rows that it holds.")
    count: int = field("The labels so far, held or not.")
    next_serial: int = field("The next label's serial.")
    blocks: list[LabelBatch] = field("The rows, oldest first.")
    fades: list[tuple[int, float]] = field("For each drift, a serial and a factor on the weight of all before it.")


class KnownIds(Record, binds="tlstream.transfer.labels.log:KnownIds"):
    """The ids that have had a label."""

    runs: list[Integers] = field("Sorted runs, oldest first.")


class RowSketch(Record, binds="tlstream.transfer.labels.copies:RowSketch"):
    """A sketch of encoded rows."""

    design: Design = field("The columns that are sketched.")
    apart: Integers = field("The encoded columns of sites and times, which are added to those.")
    modulus: float = field("What their values are reduced by.")
    sketch: Sketch = field("The sketch.")


class Copies(Record, binds="tlstream.transfer.labels.copies:Copies"):
    """Labelled rows that came again with the same label."""

    log: LabelLog = field("The latest that were set aside.")
    sketch: RowSketch | None = field("Where rows are compared; None if equal rows come by chance.")
    unbiased: bool = field("Whether the sketch and the reach rest on unlabelled rows.")
    reach: Floats = field("For each number of places, how near a copy lies.")
    places: Floats = field("The distinct labelled rows: directions by places.")
    labels: Labels = field("The label at each place.")
    heard: Integers | Floats = field("How often it came; 0 if the labels there differ.", "repeats")
    expires: int = field("The number of labels at which all this is measured again.")


class RowDrift(Record, binds="tlstream.transfer.drift:RowDrift"):
    """Compares the kernel mean of each block of target rows with that of the blocks since the last drift."""

    kinds: Integers | None = field("Each encoded column's kind.")
    waiting: list[Matrix] = field("Rows that do not yet fill a block.")
    design: Design | None = field("The columns compared.")
    unit: Floats = field("What each is divided by.")
    features: Nystroem | None = field("Their kernel features.")
    reference: Floats = field("The mean since the last drift.")
    last: Floats = field("The last block's mean.")
    blocks: int = field("The blocks since the last drift.")
    steps: list[float] = field("The squared distances between the latest blocks.")
    level: float = field("The last block's distance from the reference; 1 is a drift.")


class DriftLog(Record, binds="tlstream.transfer.drift:DriftLog"):
    """The drifts so far."""

    events: int = field("How many.")
    at_row: int = field("The target rows at the last one.")
    at_label: int = field("The labels' serial then.")


class ClassOrder(Record, binds="tlstream.transfer.drift:ClassOrder"):
    """Labels that have so far come one class after another."""

    runs: list[tuple[Class, int]] = field("Each class, and its number of labels.")
    dropped: Pool = field("The samples that seeming drifts have replaced meanwhile.")


class SiteTable(Record, binds="tlstream.transfer.sites.table:SiteTable"):
    """A row of numbers for each site."""

    settled: tuple[Floats, Floats] = field("The sorted codes, and their rows.")
    recent: tuple[Floats, Floats] = field("The same for those that changed lately, which hide the settled ones.")


class SiteMoments(Record, binds="tlstream.transfer.sites.moments:SiteMoments"):
    """The moments of each site's rows."""

    site_column: int = field("The encoded column of sites.")
    columns: Integers = field("The encoded columns that are measured.")
    centre: Floats = field("What each is measured from.")
    unit: Floats = field("And in.")
    table: SiteTable = field("A site's rows, then each column's fading count, sum and sum of squares.")
    trusted_rows: float = field("How many rows the typical site's moments count for in a site's own.")


class SiteNames(Record, binds="tlstream.transfer.sites.names:SiteNames"):
    """The sites' names."""

    runs: tuple[Integers, ...] = field("Each is the bytes of a JSON list.")


class RowEncoder(Record, binds="tlstream.transfer.encoder:RowEncoder"):
    """How the rows that are given from Python are read."""

    schema: Schema | None = field("None for arrays.")
    width: int | None = field("The number of encoded columns, once known.")
    site: list[int] = field("An array's column of sites, if any.")
    incumbent: list[int] = field("Its columns of the incumbent's scores.")
    domains: list[int] = field("The target's `sample_domain` values. Once there are several, each is a site.")
