"""Whole jobs on one real Ray, which the tests share because it is slow to start, and on the driver's threads."""

import io
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

from tests.jobs import rings
from tlstream import InputError, load, save
from tlstream.query.status import status
from tlstream.runtime.committing import session
from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.planning import sampling
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner
from tlstream.store.store import Store
from tlstream.tables.limits import MAX_CLASSES

TEST = rings(2000, seed=99)
pytestmark = pytest.mark.xdist_group("runner")


@pytest.fixture(scope="module")
def runner():
    with Runner() as runner:
        yield runner


@pytest.fixture
def run(runner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(meter=lambda *progress: None, **settings):
        job = read_job(None, {"store": "store", "label": "ring", "workers": 2} | settings)
        runner.run(job, meter)
        return status(Store(job.store))

    return run


def write(name, table):
    (pq.write_table if name.endswith(".parquet") else csv.write_csv)(table, name)
    return name


def with_ids(table):
    return table.add_column(0, "wine", pa.array([f"{number:05d}" for number in range(len(table))]))


def error(store="store", table=TEST):
    return np.mean(load(store).predict(table) != table["ring"].to_numpy())


def test_a_file_sorted_by_class_is_learned_once_and_the_same_each_time(run):
    source = write("sorted.parquet", rings(150_000).sort_by("ring"))
    assert run(source=source)["rows"] == {"source": 150_000, "target": 0, "labelled": 0, "rejected": 0}
    assert error() < 0.005
    assert run(source=source)["version"] == Store("store").latest() == run(source=source, store="twin")["version"]
    assert np.array_equal(load("store").predict_proba(TEST), load("twin").predict_proba(TEST))


def test_a_rerun_learns_new_files_and_appended_rows_once_and_refuses_a_changed_file(run, tmp_path):
    (tmp_path / "days").mkdir()
    source = write("source.csv", rings(1000))
    write("days/1.csv", rings(50, seed=1))
    assert run(source=source, target="days")["rows"] == {"source": 1000, "target": 50, "labelled": 50, "rejected": 0}
    write("source.csv", pa.concat_tables([rings(1000), rings(200, seed=5)]))
    write("days/2.csv", rings(70, seed=2).drop_columns("ring"))
    about = run(source=source, target="days")
    assert about["rows"] == {"source": 1200, "target": 120, "labelled": 50, "rejected": 0}
    assert about["model"]["sources"]["source.csv"]["rows"] == 1200
    write("days/1.csv", rings(50, seed=3))
    with pytest.raises(InputError, match=r"1\.csv"):
        run(source=source, target="days")


def test_files_that_were_moved_or_renamed_are_not_learned_again(run, tmp_path):
    run(source=write("source.csv", rings(300)), target=write("target.parquet", rings(50, seed=1)))
    (tmp_path / "moved").mkdir()
    (tmp_path / "target.parquet").rename("moved/renamed.parquet")
    grown = write("moved/source.csv", pa.concat_tables([rings(300), rings(20, seed=2)]))
    about = run(source=grown, target=["moved/renamed.parquet", write("moved/target.parquet", rings(7, seed=3))])
    assert about["rows"] == {"source": 320, "target": 57, "labelled": 57, "rejected": 0}


def test_late_labels_join_in_either_order_count_once_and_can_be_corrected(run):
    target = with_ids(rings(400, seed=1))
    job = {"source": write("source.csv", rings(300)), "id": "wine"}
    first, second = (write(f"t{start}.csv", target.slice(start, 200).drop_columns("ring")) for start in (0, 200))
    truth = target.select(["wine", "ring"])
    flipped = truth.set_column(1, "ring", pc.if_else(pc.equal(truth["ring"], "in"), "out", "in"))

    about = run(**job, target=first, labels=write("wrong.csv", flipped.slice(100)))
    assert (about["rows"]["labelled"], about["labels"]["pending"]) == (100, 200)
    about = run(**job, target=[first, second], labels=["wrong.csv", write("again.csv", flipped.slice(100))])
    assert (about["rows"]["labelled"], about["labels"]["match_rate"]) == (300, 1)
    assert error() > 0.8
    about = run(**job, labels=write("right.csv", truth))
    assert about["rows"] == {"source": 300, "target": 400, "labelled": 400, "rejected": 0}
    assert error() < 0.1


def test_rows_from_ask_join_when_filled_in_and_only_the_random_ones_are_scored(run, cli):
    target = rings(500, seed=1)
    job = {"source": write("source.csv", rings(300)), "target": write("target.csv", target.drop_columns("ring"))}
    run(**job)
    asked = csv.read_csv(io.BytesIO(cli("ask", "store", "-n", 20)[1].encode()))
    lines = [int(name.removeprefix("target.csv:")) for name in asked["id"].to_pylist()]
    rows = target.take(np.array(lines) - 2)
    assert len(set(lines)) == 20 and np.allclose(asked["x"], rows["x"], atol=1e-5)
    assert asked["chosen"].to_pylist().count("random") == 4

    about = run(**job, labels=write("filled.csv", asked.set_column(1, "ring", rows["ring"])))
    assert (about["rows"]["labelled"], about["model"]["score"]["rows"]) == (20, 4)
    again = csv.read_csv(io.BytesIO(cli("ask", "store", "-n", 1000)[1].encode()))
    assert len(again) == 480 and not set(again["id"].to_pylist()) & set(asked["id"].to_pylist())


def test_bad_rows_are_counted_and_listed_and_keep_their_place_in_predictions(run, cli, tmp_path):
    path = tmp_path / write("source.csv", rings(500))
    lines = path.read_text().splitlines()
    lines[10], lines[20], lines[30] = "1,2,3,4,5,6", "inf,0,0,in", "0,0,0,"
    path.write_text("\n".join(lines))
    assert run(source="source.csv")["rows"] == {"source": 497, "target": 0, "labelled": 0, "rejected": 3}
    assert [line.split(",")[1] for line in cli("status", "store", "--rejects")[1].splitlines()[1:]] == [
        "11",
        "21",
        "31",
    ]

    code, out, err = cli("predict", "store", "source.csv")
    answers = csv.read_csv(io.BytesIO(out.encode()))
    assert answers.column_names == ["id", "prediction", "probability_in", "probability_out"]
    assert answers["id"].to_pylist() == [f"source.csv:{line}" for line in range(2, 502)]
    assert np.flatnonzero(answers["probability_in"].is_null()).tolist() == [9, 19]
    assert answers["prediction"].to_pylist()[30:] == load("store").predict(rings(500))[30:].tolist()
    assert code == 0 and "source.csv:21" in err


def test_an_input_that_is_nearly_all_rejected_stops_the_job_until_the_user_insists(run):
    target = rings(2000).set_column(0, "x", pa.array([1.0, 2.0] + [np.inf] * 1998))
    job = {"source": write("source.csv", rings(300)), "target": write("target.parquet", target)}
    with pytest.raises(InputError, match=r"1,998 of 2,000 records in the target target\.parquet.*'x'"):
        run(**job)
    assert run(**job, max_rejected=1)["rows"] == {"source": 300, "target": 2, "labelled": 2, "rejected": 1998}


def test_classes_past_the_limit_are_rejected_exactly_though_two_shards_meet_them_at_once(run, tmp_path, monkeypatch):
    def nearly_full(store, manifest, read=Ledger.read):
        ledger = read(store, manifest)
        ledger.classes.update(map(str, range(MAX_CLASSES - 8)))
        return ledger

    job = {"source": write("source.csv", rings(300)), "id": "wine", "target": write("t.csv", with_ids(rings(20)))}
    run(**job)
    monkeypatch.setattr(Ledger, "read", nearly_full)
    (tmp_path / "junk").mkdir()
    for seed, name in enumerate("ab"):
        ids = pa.array(f"{name}{number}" for number in range(5))
        write(f"junk/{name}.csv", rings(5, seed).set_column(3, "ring", ids).append_column("wine", ids))
    about = run(**job | {"target": "junk"})
    assert (about["rows"]["labelled"], about["rows"]["rejected"]) == (20 + 6, 4)


def test_one_file_is_several_sources_and_the_target_by_its_domain_column(run):
    places = ["north"] * 300 + ["South"] * 400 + ["here"] * 98 + [None] * 2
    about = run(
        source=write("all.csv", rings(800).append_column("site", pa.array(places))), domain="site", target_domain="HERE"
    )
    assert about["rows"] == {"source": 700, "target": 98, "labelled": 98, "rejected": 2}
    assert {name: source["rows"] for name, source in about["model"]["sources"].items()} == {"north": 300, "south": 400}


def test_files_of_one_class_each_make_one_source(run):
    table = rings(1000)
    files = [write(f"{name}.csv", table.filter(pc.field("ring") == name)) for name in ("in", "out")]
    assert list(run(source=files, target=write("t.csv", rings(20, seed=1)))["model"]["sources"]) == ["source"]
    assert error() < 0.06


def test_a_class_too_rare_for_the_warm_up_sample_is_still_learned(run, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 100)
    x = np.random.default_rng(0).normal(size=20_000)
    x[[7, 8, 9]] += 12
    run(source=write("s.parquet", pa.table({"x": x, "ring": np.where(x > 8, "out", "in")})))
    assert load("store").predict([{"x": 0}, {"x": 12}]).tolist() == ["in", "out"]


def test_without_a_target_added_inputs_train_the_one_svm(run):
    run(source=write("january.csv", rings(300)))
    about = run(source=["january.csv", write("february.csv", rings(200, seed=1))])
    assert [source["rows"] for source in about["model"]["sources"].values()] == [500]


def test_with_no_source_and_no_label_a_round_of_ask_starts_the_model(run, cli):
    target = with_ids(rings(500, seed=1))
    job = {"target": write("t.csv", target.drop_columns("ring")), "id": "wine"}
    assert run(**job)["rows"]["target"] == 500
    code, _, err = cli("predict", "store", "t.csv")
    assert code == 2 and "cannot predict yet" in err
    asked = [line.partition(",")[0] for line in cli("ask", "store", "-n", 80)[1].splitlines()[1:]]
    run(**job, labels=write("labels.csv", target.select(["wine", "ring"]).take(list(map(int, asked)))))
    assert error() < 0.2


def test_several_label_columns_are_regressed_on(run, cli):
    def places(rows, seed):
        table = rings(rows, seed).drop_columns("ring")
        return table.append_column("east", pc.sin(table["x"])).append_column("north", pc.multiply(table["y"], 3))

    run(source=write("s.csv", places(1500, 0)), target=write("t.csv", places(30, 1)), label=["east", "north"])
    cli("predict", "store", write("new.parquet", places(200, 2)), "-o", "out.parquet")
    for name in ("east", "north"):
        assert np.corrcoef(pq.read_table("out.parquet")[f"prediction_{name}"], places(200, 2)[name])[0, 1] > 0.95


def test_a_matrix_learner_is_picked_in_the_job_and_answers(run):
    def halves(rows, seed):
        X = np.random.default_rng(seed).normal(size=(rows, 4))
        return pa.table({**dict(zip("abcd", X.T, strict=True)), "ring": np.where(X.sum(1) > 0, "in", "out")})

    about = run(source=write("s.csv", halves(500, 0)), learner="cbcmatmhks", matrix={"shape": (2, 2)})
    assert type(load("store").learner).__name__ == "CBCMatMHKS" and about["rows"]["source"] == 500
    assert error(table=halves(500, 1)) < 0.05


def test_pin_and_from_version_go_back_to_before_bad_labels(run, cli):
    target = with_ids(rings(300, seed=1))
    job = {"source": write("s.csv", rings(1000)), "target": write("t.csv", target.drop_columns("ring")), "id": "wine"}
    good, before = run(**job)["version"], error()
    shuffled = pa.table({"wine": target["wine"], "ring": target["ring"].to_pylist()[::-1]})
    run(**job, labels=write("bad.csv", shuffled))
    assert error() > before + 0.1
    assert cli("pin", "store", good)[0] == 0 and error() == before
    cli("pin", "store", "latest")
    about = run(**job, from_version=good, labels=write("good.csv", target.select(["wine", "ring"]).slice(0, 50)))
    assert (about["rows"]["labelled"], about["labels"]["received"], about["rows"]["target"]) == (50, 50, 300)
    assert error() < before + 0.03


def test_a_column_that_stops_being_filled_is_reported(run, cli):
    gaps = rings(500, seed=2).set_column(1, "y", pa.nulls(500, pa.float64()))
    about = run(source=write("s.csv", rings(500)), target=[write("a.csv", rings(100, seed=1)), write("b.csv", gaps)])
    assert [(jump["column"], jump["usual"]) for jump in about["missing_jumps"]] == [("y", 0)]
    assert "'y' is missing in" in cli("status", "store")[1]


def test_a_store_refuses_another_job_and_a_saved_model_and_stays_as_it_was(run, tmp_path):
    source = write("s.csv", rings(300))
    run(source=source, C=3.0)
    before = {path: path.read_bytes() for path in (tmp_path / "store").rglob("*.*")}
    for change, named in (({"label": "x"}, "label"), ({"C": 5.0}, "C is 3.0"), ({"features": "x"}, "features")):
        with pytest.raises(InputError, match=f"different job: there {named}"):
            run(source=source, **change)
    with pytest.raises(InputError, match="belongs to a job"):
        save(load("store"), "store")
    assert before == {path: path.read_bytes() for path in (tmp_path / "store").rglob("*.*")}


def test_threads_make_the_same_model_as_actors(run, runner):
    target = with_ids(rings(30_000, seed=1, shift=0.3))
    inputs = {
        "source": write("s.parquet", rings(50_000)),
        "target": write("t.parquet", target.drop_columns("ring")),
        "labels": write("labels.csv", target.select(["wine", "ring"]).slice(0, 200)),
    }
    job = read_job(None, {"store": "threads", "label": "ring", "id": "wine"} | inputs)
    with Runner() as alone:
        alone.run(job)
    assert alone.pool is None
    run(source=write("small.csv", rings(100)), store="started")
    with mock.patch.object(runner.pool, "shards", runner.pool.shards[:1]):
        about = run(**inputs, id="wine")
    assert about["rows"] == status(Store("threads"))["rows"]
    assert np.array_equal(load("store").predict_proba(TEST), load("threads").predict_proba(TEST))


@pytest.mark.parametrize("victim", ["shard", "learner"])
def test_a_dead_actor_is_replaced_and_every_row_counts_once(run, runner, victim, monkeypatch):
    import ray

    monkeypatch.setattr(session, "FILE_GAP", 0.1)
    target = rings(300_000, seed=1)
    target = target.set_column(3, "ring", pc.if_else(np.arange(len(target)) % 1000 == 0, target["ring"], None))
    to_strike = {"source", "target"}

    def strike(phase, read, version):
        if read and phase.name in to_strike:
            to_strike.remove(phase.name)
            ray.kill(runner.pool.shards[0] if victim == "shard" else runner.pool.learner)

    about = run(strike, source=write("s.parquet", rings(300_000)), target=write("t.parquet", target))
    assert about["rows"] == {"source": 300_000, "target": 300_000, "labelled": 300, "rejected": 0}
    assert about["model"]["sources"]["s.parquet"]["rows"] == about["model"]["target_rows"] == 300_000
    assert not to_strike and error() < 0.02
