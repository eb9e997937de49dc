"""Ordinary columns and files, from the file to the prediction."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tlstream import TransferClassifier


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(cli):
    def call(command):
        code, out, err = cli(*command.split())
        assert code == 0, err
        return out, err

    return call


@pytest.fixture
def accuracy(run):
    """Learn from one table, and score on another."""

    def score(source, test):
        source.to_csv("source.csv", index=False)
        test.drop(columns="y").to_csv("new.csv", index=False)
        run("run --source source.csv --label y --store s")
        assert json.loads(run("status s --json")[0])["rows"]["rejected"] == 0
        return np.mean(pd.read_csv(io.StringIO(run("predict s new.csv")[0])).prediction.to_numpy() == test.y.to_numpy())

    return score


def rows(count, seed=0):
    X = np.random.default_rng(seed).normal(size=(count, 3))
    table = pd.DataFrame((2 * X + 20).round(4), columns=["x0", "x1", "x2"])
    return table.assign(y=np.where(X[:, 0] + X[:, 1] > 0, "yes", "no"))


def amounts(rng):
    values = rng.integers(30_000, 70_000, 600)
    return values, values > 50_000


def times(form):
    def make(rng):
        times = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 525_600, 600), "min")
        return times.strftime(form), times.day_of_week > 4

    return make


def seasons(rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1400, 900), "D")
    return days.strftime("%Y-%m-%d"), days.month.isin([6, 7, 8])


def routes(rng):
    route = rng.integers(0, 200, 9000)
    return [f"from Town {r // 15} to Port {r % 15}" for r in route], route * 7 % 11 < 5


@pytest.mark.parametrize(
    ("name", "make", "least"),
    [
        ("revenue_per_day", amounts, 0.9),
        ("no_of_visitors", amounts, 0.9),
        ("at", times("%Y%m%d%H%M%S"), 0.95),
        ("at", times("%a %b %d %H:%M:%S %Y"), 0.95),
        ("arrival", seasons, 0.93),
        ("route", routes, 0.95),
    ],
)
def test_a_column_that_decides_the_class_is_learned(accuracy, rng, name, make, least):
    values, truth = make(rng)
    table = pd.DataFrame({name: values, "x": rng.normal(size=len(truth)).round(3), "y": np.where(truth, "a", "b")})
    assert accuracy(table[: 2 * len(table) // 3], table[2 * len(table) // 3 :]) > least


def test_codes_that_are_mostly_digits_cost_no_row(accuracy, rng):
    table = rows(600).assign(ticket=[f"PC {n}" if n % 4 == 0 else str(n) for n in rng.integers(1000, 400_000, 600)])
    assert accuracy(table[:400], table[400:]) > 0.9
    assert TransferClassifier().fit(X := table.drop(columns="y"), table.y, sample_domain=0).score(X, table.y) > 0.9


@pytest.mark.parametrize("typed", [pd.Categorical, lambda codes: codes.astype(str)])
def test_codes_that_are_typed_as_categories_or_text_are_learned(typed, rng):
    shop = rng.integers(0, 60, 1800)
    table, y = pd.DataFrame({"shop": typed(shop), "x": rng.normal(size=len(shop))}), shop % 2 == 0
    assert TransferClassifier().fit(table[:1200], y[:1200], sample_domain=0).score(table[1200:], y[1200:]) > 0.95


def test_placeholders_do_not_spoil_the_rows_that_lack_that_column(accuracy):
    source = rows(5000)
    source.loc[[7, 900, 4000], "x0"] = -99_999
    assert accuracy(source, rows(2000, 1).assign(x0=np.nan)) > 0.7


def test_the_index_that_pandas_writes_is_no_feature_and_an_absent_id_is_named(run):
    pd.concat([rows(150), rows(450, 1)]).assign(order_id=[f"r{n}" for n in range(600)]).to_csv("source.csv")
    _, said = run("run --source source.csv --label y --id order_id --store s")
    assert "read as number: 'x0', 'x1', 'x2'" in said and "row index" in said and "--type 'unnamed 1=number'" in said
    rows(5).assign(**{"Order Id": list("abcde")}).to_csv("new.csv", index=False)
    assert run("predict s new.csv")[0].splitlines()[1].startswith("a,")
    rows(5).to_csv("new.csv", index=False)
    out, said = run("predict s new.csv")
    assert out.startswith("id,prediction") and "new.csv has no column 'order_id'" in said


def test_feature_names_in_lists_every_column_given():
    table = rows(300).assign(id=[f"r{n}" for n in range(300)])
    model = TransferClassifier().fit(X := table.drop(columns="y"), table.y, sample_domain=0)
    assert list(model.feature_names_in_) == list(X)


def test_labels_that_were_filled_in_in_excel_join(run):
    rows(200).to_csv("source.csv", index=False)
    target = rows(100, 1).set_axis([f"{n:05}" for n in range(100)]).rename_axis("id")
    target.drop(columns="y").to_csv("target.csv")
    run("run --source source.csv --target target.csv --id id --label y --store s")
    run("ask s -n 20 -o asked.xlsx")
    book = openpyxl.load_workbook("asked.xlsx")
    for row_id, label, *_ in book.active.iter_rows(min_row=2, max_row=16):
        label.value = target.y[row_id.value]
    book.save("asked.xlsx")
    run("run --labels asked.xlsx --store s")
    assert json.loads(run("status s --json")[0])["model"]["labels"] == 15
