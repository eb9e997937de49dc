import pytest
import typer
from pydantic import BaseModel, Field
from typer.testing import CliRunner

from tlstream.cli.flags import parsed, with_flags
from tlstream.errors import InputError


class Settings(BaseModel):
    costs: dict[str, float] = Field({}, description="What a miss costs.")


def read(*arguments):
    app, found = typer.Typer(), []

    @app.command()
    @with_flags(Settings)
    def command(**flags):
        found.append(parsed(Settings, flags))

    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return found[0]


def test_a_table_of_settings_takes_one_entry_for_each_flag():
    assert read("--cost", "<=50K=2", "--cost", "fraud=10.5").costs == {"<=50K": 2, "fraud": 10.5}


@pytest.mark.parametrize(
    ("entries", "message"), [(["fraud"], "takes CLASS=N"), (["a=1", "a=2"], "both 1 and 2"), (["a=b"], "costs.a")]
)
def test_a_mistaken_entry_is_named(entries, message):
    with pytest.raises(InputError, match=message):
        read(*(f"--cost={entry}" for entry in entries))
