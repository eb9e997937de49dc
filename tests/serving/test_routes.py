import csv
import json
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import openapi_spec_validator
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.jobs import TLSTREAM, rings
from tlstream import TransferRegressor, load, save
from tlstream.serving import service
from tlstream.serving.bodies import ARROW
from tlstream.serving.served import Served
from tlstream.serving.server import create_app

RECORD = {"width": 0.5, "depth": 1, "metal": "zinc"}


def test_serve_predict_and_load_give_the_same_answers_and_serve_needs_no_ray(connect, cli, store, rows, tmp_path):
    records = [{"id": f"part-{n}", **record} for n, record in enumerate(rows.to_pylist())]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "ray.py").write_text("raise SystemExit('Ray was imported')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "TLSTREAM_TOKEN": "sesame"}
    serving = [*TLSTREAM, "serve", store, "--port", "0"]
    with subprocess.Popen(serving, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            client = connect(int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())[1]))
            assert client("/predict", records).code == 401
            served = client("/predict", records, {"Authorization": "Bearer sesame"}).json
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(), server.stderr.read()) == (0, "")
    assert cli("predict", store, tmp_path / "rows.jsonl", "-o", tmp_path / "out.csv")[0] == 0
    printed = [
        {name: float(text) if name.startswith("probability") else text for name, text in row.items()}
        for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    ]
    model = load(store)
    loaded = [
        {"id": record["id"], "prediction": label, "probability_fail": fail, "probability_pass": good}
        for record, label, (fail, good) in zip(records, model.predict(rows), model.predict_proba(rows), strict=True)
    ]
    assert served == {"version": 1, "predictions": loaded}
    assert printed == loaded


def test_on_a_jobs_store_status_matches_the_command_ask_repeats_no_row_and_the_report_holds_none(
    serve, cli, tmp_path, monkeypatch
):
    target = rings(200, seed=1, shift=0.5).to_pylist()
    for n, row in enumerate(target):
        row |= {"id": f"private-{n}", "ring": row["ring"] if n < 40 else None}
    target[-1]["x"] = "private-value"
    (tmp_path / "target.jsonl").write_text("\n".join(map(json.dumps, target)))
    pq.write_table(rings(300), tmp_path / "source.parquet")
    job = "run --source source.parquet --target target.jsonl --label ring --id id --store store"
    monkeypatch.chdir(tmp_path)
    assert cli(*job.split())[0] == 0
    client = serve(tmp_path / "store")
    printed = json.loads(cli("status", tmp_path / "store", "--json")[1])
    assert client("/status").json == printed | {"serving": {"version": printed["version"], "problem": None}}
    asked = [row["id"] for row in csv.DictReader(cli("ask", tmp_path / "store", "-n", 5)[1].splitlines())]
    asked += [row["id"] for row in client("/ask?n=5").json["rows"]]
    assert len(set(asked) & {row["id"] for row in target[40:]}) == 10
    assert cli("report", tmp_path / "store", "-o", tmp_path / "report.html")[0] == 0
    for page in ((tmp_path / "report.html").read_text(encoding="utf-8"), client("/").body.decode()):
        assert "is not a finite number" in page and "private" not in page


def test_an_arrow_stream_gets_the_answers_that_json_does_in_either_form(serve, store, rows):
    client = serve(store)
    expected = client("/predict", rows.to_pylist()).json
    frame = pl.from_arrow(rows)
    for each in (frame, frame.with_columns(pl.col("metal").cast(pl.Categorical))):
        body = each.write_ipc_stream(None).getvalue()
        assert client("/predict", body, {"Content-Type": ARROW}).json == expected
    table = pa.ipc.open_stream(client("/predict", body, {"Accept": ARROW}).body).read_all()
    assert (table.schema.metadata, table.to_pylist()) == ({b"version": b"1"}, expected["predictions"])


def test_a_row_alone_gets_the_answer_that_it_gets_in_a_batch(serve, store, model, rows):
    client = serve(store)
    alone = [client("/predict", [record]).json["predictions"][0]["probability_pass"] for record in rows.to_pylist()]
    np.testing.assert_allclose(alone, model.predict_proba(rows)[:, 1], atol=5e-4)


def test_no_rows_one_bare_record_and_a_null_are_all_answered(serve, store):
    client = serve(store)
    assert client("/predict", []).json == {"version": 1, "predictions": []}
    assert client("/predict", RECORD).json == client("/predict", [RECORD]).json
    assert len(client("/predict", [RECORD | {"width": None, "note": [1]}]).json["predictions"]) == 1


def test_a_regression_on_a_vector_answers_each_output_in_both_interfaces(serve, tmp_path):
    X = np.random.default_rng(0).normal(size=(120, 4))
    table = pa.table({"signal": X.tolist()})
    model = TransferRegressor(random_state=0).fit(table, X[:, :2], sample_domain=0)
    save(model, tmp_path)
    client = serve(tmp_path)
    answers = client("/predict", table.to_pylist()).json["predictions"]
    assert [[row["prediction_0"], row["prediction_1"]] for row in answers] == model.predict(table).tolist()
    tensor = {"name": "signal", "datatype": "FP64", "shape": [120, 4], "data": X.tolist()}
    outputs = client("/v2/models/model/infer", {"inputs": [tensor]}).json["outputs"]
    assert outputs[-1]["data"] == [row["prediction_1"] for row in answers]


def test_a_bad_request_gets_a_4xx_that_names_the_field(serve, store):
    client = serve(store, rows=3, body_bytes=1000)
    cases = [
        ([RECORD, RECORD | {"depth": "deep"}], {}, 400, r"row 1.*'depth' is not a finite number"),
        ([RECORD | {"depth": {"cm": 3}}], {}, 400, "'depth'"),
        ([RECORD | {"depth": [3]}], {}, 400, "'depth'"),
        ([RECORD | {"depth": 1e300}], {}, 400, "'depth'"),
        ([{"widht": 1, "depth": 1, "metal": "zinc"}], {}, 400, r"no column 'width'. Did you mean 'widht'"),
        ([{}], {}, 400, "no column 'width'"),
        ([RECORD, 7], {}, 400, r"row 1.*not a JSON object"),
        ([RECORD | {"depth": float("nan")}], {}, 400, r"depth.*as null"),
        (b"7", {}, 400, "array of records"),
        (b"", {}, 400, "not JSON"),
        (b"\xff\xfe", {}, 400, "not JSON"),
        (b"width,depth", {"Content-Type": ARROW}, 400, "not an Arrow IPC stream"),
        (b"[]", {"Content-Encoding": "gzip"}, 415, "Content-Encoding"),
        ([RECORD] * 4, {}, 413, r"more than 3 rows.*--max-rows"),
        (iter([b" " * 600] * 2), {}, 413, r"over 1,000 bytes.*--max-body-mb"),
        # No body follows, so this is answered only if the length alone is enough to refuse it.
        (b"", {"Content-Length": "1001"}, 413, "over 1,000 bytes"),
    ]
    for body, headers, code, said in cases:
        reply = client("/predict", body, headers)
        assert reply.code == code and re.search(said, reply.json["error"]), (body, reply)
    assert client("/predict", [RECORD] * 3).code == 200
    for n in ("0", "1001", "-1", "many", "9" * 5000):
        assert client(f"/ask?n={n}").json == {"error": "'n' must be a whole number from 1 to 1000"}
    assert (client("/ask").code, client("/ask", headers={"Sec-Fetch-Site": "cross-site"}).code) == (409, 403)
    assert (client("/absent").code, client("/predict").code) == (404, 405)


def test_a_model_fitted_on_arrays_names_a_bad_field_too(serve, stamped, tmp_path):
    save(stamped(1), tmp_path)
    client = serve(tmp_path)
    for value in ("deep", None, [1], {"cm": 1}):
        reply = client("/predict", [{"depth": 1.0}, {"depth": value}])
        assert reply.code == 400 and re.search("depth|columns", reply.json["error"]), reply


def test_probes_and_small_requests_are_answered_while_large_ones_are_at_work(serve, store, monkeypatch):
    client, begun, release, answer = serve(store), threading.Event(), threading.Event(), Served.answer

    def held(self, rows, interval):
        if len(rows) == 500:
            begun.set()
            assert release.wait(120)
        return answer(self, rows, interval)

    monkeypatch.setattr(Served, "answer", held)
    monkeypatch.setattr(service, "MOST_WAITING", 1)
    with ThreadPoolExecutor(6) as pool:
        large = [pool.submit(client, "/predict", [RECORD] * 500) for _ in range(6)]
        try:
            assert begun.wait(120)
            client.until("/metrics", lambda reply: b'code="503",route="predict"' in reply.body)
            assert [client(path).code for path in ("/v2/health/live", "/v2/health/ready", "/status")] == [200] * 3
            assert client("/predict", [RECORD]).code == 200
        finally:
            release.set()
    assert {each.result().code for each in large} == {200, 503}


def test_the_openapi_description_is_valid_covers_every_route_and_fits_the_answers(serve, store):
    client = serve(store)
    described = client("/openapi.json").json
    openapi_spec_validator.validate(described)
    app = create_app(service.Settings(str(store)))
    assert set(described["paths"]) == {route.path for route in app.routes}
    jsonschema.validate(RECORD, described["components"]["schemas"]["Record"])
    jsonschema.validate(client("/predict", [RECORD]).json, described | {"$ref": "#/components/schemas/Predictions"})
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(RECORD | {"width": "wide"}, described["components"]["schemas"]["Record"])


def test_a_fault_of_the_server_is_a_500_that_tells_nothing_and_the_next_request_is_answered(serve, store, monkeypatch):
    client = serve(store)
    assert client("/predict", [RECORD]).code == 200
    with monkeypatch.context() as broken:
        broken.setattr(Served, "answer", lambda *_: {}["secret"])
        reply = client("/predict", [RECORD])
    assert (reply.code, reply.json) == (500, {"error": "the server failed; its log says why"})
    assert (client("/predict", [RECORD]).code, client("/predict").code) == (200, 405)
