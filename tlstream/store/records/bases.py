"""Bases: maps from encoded rows to features, which experts share."""

from __future__ import annotations

from tlstream.store.records.record import Record, field
from tlstream.store.records.types import Flags, Floats, Integers


class Basis(Record):
    pass


class Design(Basis, binds="tlstream.transfer.features.design:Design"):
    """Numbers without gaps, and 0/1 columns."""

    columns: Integers = field("The encoded column that each output reads.")
    codes: Floats = field("NaN to copy the value; else the output is whether the value equals this.")
    fills: Floats = field("The output at a gap.")


class SiteScale(Basis, binds="tlstream.transfer.sites.moments:SiteScale"):
    """A design, with each site's numbers moved to a typical site's moments."""

    design: Design = field("The design.")
    mean: Floats = field("The typical site's means, for the columns of `SiteMoments`.")
    variance: Floats = field("And its variances.")
    known: Integers = field("Which of those columns are moved.")
    outputs: Integers = field("Their places among the design's outputs.")


class SiteLikeness(Basis, binds="tlstream.transfer.sites.moments:SiteLikeness"):
    """How near each row's site lies to the sources."""

    mean: Floats = field("The sources' means, for the columns of `SiteMoments`.")
    variance: Floats = field("And their variances.")
    steepness: float = field("How fast likeness falls with distance.")


class View(Basis, binds="tlstream.transfer.features.views:View"):
    """An affine map of the target's rows, for kernels."""

    basis: Design | SiteScale = field("Its input.")
    shape: str | None = field("If set, rows are first scaled to a length of 1; with root, after a square root.")
    origin: Floats = field("What is subtracted before that.")
    centre: Floats = field("What is subtracted after it.")
    matrix: Floats = field("The linear map.")
    reach: float = field("The length to which a longer result is cut.")


class Expansion(Basis, binds="tlstream.transfer.features.ridge:Expansion"):
    """The features k(z, landmarks), z and 1."""

    view: View = field("What gives z.")
    landmarks: Floats = field("One row for each.")


class Neighbours(Basis, binds="tlstream.transfer.features.nearest:Neighbours"):
    """Weights that add up to 1 over a row's nearest anchors."""

    view: View = field("Where distances are measured.")
    anchors: Floats = field("One row for each.")
    norms: Floats = field("Their squared lengths.")
    count: int = field("How many are looked at.")
    sharpness: float = field("How fast a weight falls with distance.")
    skip_self: bool = field("Whether an anchor that is the row itself is left out.")
    same: float = field("The squared distance within which two rows are the same.")


class Bins(Basis, binds="tlstream.transfer.features.bins:Bins"):
    """Each column's bin. Bin 0 holds gaps and unknown levels."""

    columns: Integers = field("The encoded columns.")
    categorical: Flags = field("Which of them hold codes.")
    edges: Floats = field("Each one's upper edges or levels, padded with ∞.")


class OneHot(Basis, binds="tlstream.transfer.features.bins:OneHot"):
    """A 0/1 feature for each bin of each column."""

    bins: Bins = field("The bins.")


class Forest(Basis, binds="tlstream.transfer.features.forest:Forest"):
    """Complete binary trees of one depth. Node i has the children 2i and 2i + 1."""

    bins: Bins = field("What the nodes look at.")
    columns: Integers = field("The column of each node: trees by nodes.")
    right: Integers = field("For each node, a bit for each bin that goes right.")
    values: Floats = field("A row of scores for each leaf; log odds for classes.")


class FirstLeaves(Basis, binds="tlstream.transfer.experts.trees:FirstLeaves"):
    """A 0/1 feature for each leaf of a forest's first trees."""

    forest: Forest = field("The forest.")
    count: int = field("How many trees.")


class Block(Record, binds="tlstream.transfer.experts.expert:Block"):
    """Features of the correction that share one prior variance: basis · matrix - centre."""

    basis: Basis = field("The basis.")
    matrix: Floats = field("Its features by the block's.")
    centre: Floats = field("Their mean on the target.")
