import numpy as np
import pytest

from tlstream.errors import InputError
from tlstream.methods.inputs import check_domains


@pytest.mark.parametrize(
    ("given", "expected"), [(None, [-1, -1]), (2, [2, 2]), ([0.0, -3.0], [0, -3]), (np.uint8([1, 0]), [1, 0])]
)
def test_every_row_gets_a_whole_number(given, expected):
    domains = check_domains(given, 2)
    assert domains.dtype == np.int64
    assert domains.tolist() == expected


@pytest.mark.parametrize("given", [[0], [[0], [1]], [0, 0.5], [0, np.nan], np.inf, "source", [True, False], [0, None]])
def test_anything_else_is_refused_by_name(given):
    with pytest.raises(InputError, match="sample_domain"):
        check_domains(given, 2)
