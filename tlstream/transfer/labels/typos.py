"""Classes that look like slips of the hand for others."""

from difflib import SequenceMatcher

ALIKE = 0.75  # one wrong letter in four
RARER = 5  # a typo is at least this many times rarer than what was meant, or unknown to the sources
MOST_PAIRS = 10  # that are named, so that `status` stays short


def typos(counts: dict[str, float], from_source: set[str]) -> list[list[str]]:
    """Pairs of a class and the one that it resembles. Names that differ in their digits are different classes.

    >>> typos({"fraud": 90, "fruad": 1, "ok": 900, "OK ": 2, "type 1": 50, "type 2": 1}, set())
    [['fruad', 'fraud'], ['OK ', 'ok']]
    """
    pairs = []
    for name in (name for name in counts if name not in from_source):
        for other, count in counts.items():
            if other != name and (other in from_source or count >= RARER * counts[name]) and _alike(name, other):
                pairs.append([name, other])
                break
    return pairs[:MOST_PAIRS]


def _alike(name: str, other: str) -> bool:
    name, other = name.strip().casefold(), other.strip().casefold()
    if abs(len(name) - len(other)) > 1 or [c for c in name if c.isdigit()] != [c for c in other if c.isdigit()]:
        return False
    return sorted(name) == sorted(other) or SequenceMatcher(None, name[:64], other[:64]).ratio() >= ALIKE
