import re
from numbers import Real
from pathlib import Path
from typing import ClassVar

import pytest
from sklearn.base import BaseEstimator

import tlstream
from tlstream.errors import InputError
from tlstream.methods.constraints import HasMethods, Interval, StrOptions, check_parameters


class Model(BaseEstimator):
    _parameter_constraints: ClassVar[dict] = {
        "rate": [Interval(Real, 0, 1, closed="right")],
        "mode": [StrOptions({"fast", "exact"}), None],
        "inner": [HasMethods("get_params"), None],
        "verbose": ["boolean"],
        "shape": ["array-like", None],
        "random_state": ["random_state"],
    }

    def __init__(self, rate=1, mode=None, inner=None, verbose=False, shape=None, random_state=0):
        self.rate, self.mode, self.inner = rate, mode, inner
        self.verbose, self.shape, self.random_state = verbose, shape, random_state


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("rate", 0.5, 0),
        ("rate", 1, float("nan")),
        ("mode", "fast", "slow"),
        ("inner", Model(), 3),
        ("verbose", True, "yes"),
        ("shape", (2, 3), 6),
        ("random_state", None, -1),
    ],
)
def test_each_kind_of_constraint_accepts_a_good_value_and_names_a_bad_one(name, good, bad):
    check_parameters(Model(**{name: good}))
    with pytest.raises(InputError, match=f"'{name}' parameter of Model must be .*Got {bad!r}"):
        check_parameters(Model(**{name: bad}))


def test_no_other_module_uses_private_parts_of_scikit_learn_or_numba():
    private = re.compile(r"^\s*(from|import) (sklearn\b.*[. ]_[a-z]|numba\.core)|\._validate_params\(", re.MULTILINE)
    sources = Path(tlstream.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text())] == ["constraints.py"]
