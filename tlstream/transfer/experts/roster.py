"""Who the experts are. Each starts from an opinion formed without target labels, and labels then correct it."""

from typing import NamedTuple


class Role(NamedTuple):
    prior: float
    """Its share of the blend before any label, up to a factor."""
    features: str | None = None
    """What the correction is linear in. Without features, the opinion is not corrected."""
    freedom: float = 1.0
    """The variance of the correction, against that of the noise."""
    rare: float = 0.1
    """What its prior is multiplied by when all classes but one are rare. Only smooth experts rank such rows well."""
    straight: int = 0
    """And then by this power of how much a straight line explains in the sources, against the best smooth expert."""


# One of each for every source. The noise is what the source's own held-out rows show.
FROM_A_SOURCE = {
    "source": Role(0.25, straight=-1),
    "corrected": Role(0.75, "joint", rare=0.3, straight=-1),
    "transfer": Role(2.0, "joint", rare=1.0),
    "aligned": Role(2.0, "own", rare=1.0),
    "linear": Role(1.0, "columns", 0.1, rare=6.0, straight=2),
    "neighbours": Role(1.5, "direction", 0.5),
    "self_trained": Role(2.5, "root", 0.3),
    "graph": Role(1.0, "graph"),
}
# One of each in all. Their noise is fixed, since they must not depend on how far a source is trusted.
SHARED = {
    "tlmpm": Role(0.5, rare=5.0, straight=2),
    "remapped": Role(0.5, "opinions", 3.0),
    "target_linear": Role(0.5, "columns", 3.0),
    "target_kernel": Role(0.25, "own", 10.0),
    "target_local": Role(0.25),
    "target_svm": Role(1.0),
}
ROLES = FROM_A_SOURCE | SHARED
UNALIGNED = ("source", "corrected", "transfer", "neighbours")  # they take the target's values at face value
TARGET_ONLY = tuple(name for name in SHARED if name.startswith("target_"))

Key = tuple[str, str]
"""An expert: its role, and its source's name or ""."""
