"""What has become of a job's ids and labels."""

from dataclasses import dataclass, field


@dataclass
class JoinCounts:
    matched: int = 0
    """Rows whose label came late."""
    pending: int = 0
    """Ids with a late label and no row."""
    assumed: int = 0
    """Rows that hold the class of `unlabelled_as`."""
    reused_ids: int = 0
    """New rows under an id that had named another."""
    mended_rows: int = 0
    repeated_rows: int = 0
    ambiguous: int = 0
    """Labels for an id under which several rows had come since the last labels were read."""
    overtaken: int = 0
    """Labels that lost to a different one with a later timestamp, from another partition."""
    overtaken_ids: list[str] = field(default_factory=list)
    evicted_early: int = 0
    """Rows that were evicted without a label, before `unlabelled_as` could give them one."""
    lost_rows: int = 0
    """Waiting rows that were damaged or pruned when the job went back to their version."""
    posted: int = 0
    """The number of the last post that has been learned."""
