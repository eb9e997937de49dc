import pytest

from tests.tables.samples import schema_of, table
from tlstream.errors import InputError


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"label": ("lable",)}, r"Did you mean 'label'\? \(--label\)"),
        ({"id": "label"}, "two roles"),
        ({"ignore": ("x",)}, "no column to learn from"),
        ({"features": ("nope",)}, "--features"),
    ],
)
def test_mistaken_roles_are_named(roles, message):
    with pytest.raises(InputError, match=message):
        schema_of(table(), **roles)
