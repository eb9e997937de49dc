"""The live report and the page for labelling, in a real browser."""

import re
import time

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect
from pyarrow import csv

from tests.browser import PHONE
from tests.jobs import TLSTREAM, until
from tests.kafka.live import Process, Stream
from tests.serving.statuses import job_status
from tlstream.query.status import status
from tlstream.store.parts import pack
from tlstream.store.store import Store
from tlstream.store.writer import Writer

SCRIPT = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


def at(client, path=""):
    return f"http://127.0.0.1:{client.port}/{path}"


def commit(writer, model, about):
    writer.commit(
        {"model": pack(model)},
        {key: about[key] for key in ("label", "rows", "model")},
        {"job": {"seed": 0}, "waiting": {}},
    )


def shown(page):
    """The id of the row on show."""
    page.wait_for_selector("#values div")
    return page.inner_text("#row").split()[-1]


def learned(cli, page, store):
    """How many labels the model holds, once the page has sent its answers and a job has run."""
    expect(page.locator("#saved")).not_to_contain_text("unsaved")
    assert cli("run", "--store", store)[0] == 0
    return status(Store(store))["model"]["labels"]


def test_thirty_rows_are_labelled_and_the_score_and_version_move_with_no_terminal(launch, visit, plant):
    page = visit(at(launch(plant.store, "--learn")[1]))
    expect(page.locator(".answers .short").first).to_have_text("Not known yet")
    page.get_by_role("link", name="Label rows").click()
    expect(page.locator("#version")).to_have_text("version 1")
    for _ in range(30):
        part = shown(page)
        values = dict(zip(*(page.locator(f"#values {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))
        assert values == {name: str(plant.rows[part][name]) for name in ("width", "depth", "metal")}
        page.get_by_role("button", name=plant.truth[part], exact=True).click()
    expect(page.locator("#labelled")).to_have_text("30")
    found = status(Store(plant.store))
    expect(page.locator("#version")).to_have_text(f"version {found['version']}")
    expect(page.locator("#score")).to_have_text(f"{found['model']['score']['value']:.1%}")
    assert found["version"] > 1 and found["model"]["score"]["value"] > 0.6


def test_a_double_click_a_reload_and_a_lost_connection_lose_nothing_and_double_nothing(serve, visit, cli, plant):
    page = visit(at(serve(plant.store), "label"))
    first = shown(page)
    page.get_by_role("button", name="pass").dblclick()
    second = shown(page)
    page.reload()
    assert (page.inner_text("#mine"), shown(page)) == ("1", second) and second != first

    # The server takes this answer, and its reply is lost.
    page.route("**/labels", lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("1")
    expect(page.locator("#saved")).to_have_text("all saved")

    # The next row is there although the server is not, and the tab is closed before its answers could be sent.
    page.context.set_offline(True)
    for key in "12":
        before = shown(page)
        page.keyboard.press(key)
        assert shown(page) != before
    expect(page.locator("#trouble")).to_contain_text("kept in this browser")
    later, url = page.context.new_page(), page.url
    page.close()
    later.context.set_offline(False)
    later.goto(url)
    shown(later)
    assert learned(cli, later, plant.store) == 4


def test_skip_and_undo_work_by_keyboard_alone_behind_a_token(serve, visit, cli, plant):
    client = serve(plant.store, token="sesame")
    page = visit(at(client, "label"), http_credentials={"username": "me", "password": "sesame"})
    first = shown(page)
    page.keyboard.press("s")
    second = shown(page)
    page.keyboard.press("2")
    expect(page.locator("#last")).to_have_text(f"{second}: pass")
    assert learned(cli, page, plant.store) == 1
    page.keyboard.press("u")
    assert shown(page) == second and learned(cli, page, plant.store) == 0
    page.keyboard.press("u")
    assert shown(page) == first

    page.keyboard.press("n")
    page.keyboard.type(f"{SCRIPT}\n")
    expect(page.locator("#problem")).to_contain_text("There is no class")
    assert shown(page) == first
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert learned(cli, page, plant.store) == 1 and SCRIPT in status(Store(plant.store))["model"]["classes"]
    assert page.locator("img").count() == 0 and page.get_by_role("button", name=SCRIPT).count() == 1


def test_two_people_get_different_rows_and_neither_sees_a_guess_or_a_column_that_was_left_out(serve, visit, plant):
    client = serve(plant.store)
    pages, seen = [visit(at(client, "label")), visit(at(client, "label"), **PHONE)], []
    for page in pages * 12:
        seen.append(shown(page))
        assert not re.search("secret|pass|fail|informative|random", page.inner_text("main section"))
        page.keyboard.press("1")
    assert len(set(seen)) == 24
    assert not any(b"secret 1" in file.read_bytes() for file in plant.store.rglob("*") if file.is_file())
    phone = pages[1]
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    expect(phone.get_by_role("button", name="pass")).to_be_in_viewport(ratio=1)
    for count in ("13", "14", "15"):
        shown(phone)
        phone.get_by_role("button", name="pass").tap()
        assert phone.inner_text("#mine") == count
    double_tap = """button => [1, 1].map(detail => button.dispatchEvent(new PointerEvent("click", {detail})))"""
    expect(phone.locator("#skip")).to_be_enabled()
    phone.get_by_role("button", name="pass").evaluate(double_tap)
    assert phone.inner_text("#mine") == "16"
    expect(phone.locator("#note")).to_contain_text("tlstream run --store")


def test_a_regression_takes_numbers_until_no_row_is_left(serve, visit, cli, tmp_path):
    x = np.random.default_rng(0).normal(size=103).round(3)
    csv.write_csv(pa.table({SCRIPT: x[:100], "price": 3 * x[:100]}), tmp_path / "source.csv")
    csv.write_csv(pa.table({SCRIPT: x[100:]}), tmp_path / "target.csv")
    inputs = ["--source", tmp_path / "source.csv", "--target", tmp_path / "target.csv"]
    assert cli("run", *inputs, "--label", "price", "--store", tmp_path / "s")[0] == 0
    page = visit(at(serve(tmp_path / "s"), "label"))
    for _ in range(3):
        shown(page)
        assert page.inner_text("#values dt") == SCRIPT
        page.keyboard.type(f"{3 * float(page.inner_text('#values dd')):.2f}\n\n")
    expect(page.locator("#row")).to_have_text("No row is waiting for a label.")
    assert learned(cli, page, tmp_path / "s") == 3


@pytest.mark.parametrize(
    ("beat", "silence", "state", "before", "after"),
    [
        ("running", 0, "running", "warming up.*wait", None),
        ("waiting", 0, "waiting", "waiting on an input.*tlstream status", "waiting on an input.*tlstream status"),
        ("stopped", 0, "stopped", "stopped before its first version.*start it again", None),
        ("dead", 0, "dead", "died before its first version.*start it again", "died.*tlstream run --store"),
        ("running", 600, "dead", "died before its first version", "died.*tlstream run --store"),
    ],
)
def test_each_state_of_a_job_is_named_with_its_next_step_before_and_after_its_first_version(
    serve, visit, cli, stamped, tmp_path, beat, silence, state, before, after
):
    writer = Writer(Store(tmp_path))
    writer.beat(beat, heartbeat_at=time.time() - silence + 120, message="broker.internal is down")
    page = visit(at(serve(tmp_path)))
    for text in (page.inner_text("header"), cli("status", tmp_path)[1]):
        assert re.search(before, text, re.DOTALL) and "make one" not in text

    about = job_status()
    commit(writer, stamped(1), about)
    until(lambda: page.reload() and "Server" not in page.inner_text("header"))
    assert page.inner_text("#job") == f"job {state}" and "broker.internal" not in page.content()
    warnings = [text for text in page.locator(".warning").all_inner_texts() if text.startswith("Job")]
    assert [bool(re.search(after, text)) for text in warnings] == [True] * bool(after)


def test_drift_and_a_pin_are_warned_of_and_the_version_in_use_is_listed(serve, visit, stamped, tmp_path):
    writer, about = Writer(Store(tmp_path)), job_status()
    about["model"]["drift"] |= {"detected": True, "events": 1, "last_at_row": 480}
    for _ in range(9):
        commit(writer, stamped(1), about)
    writer.store.pin(1)
    page = visit(at(serve(tmp_path, token="sesame")), http_credentials={"username": "me", "password": "sesame"})
    expect(page.locator(".warning", has_text="The target is drifting")).to_be_visible()
    expect(page.locator(".warning", has_text="Version 1 is pinned")).to_contain_text(f"tlstream pin {tmp_path} latest")
    expect(page.locator("#versions tr").last).to_contain_text("1 (in use)")


def test_a_kafka_job_learns_clicks_also_while_it_waits_for_its_broker(serve, visit, own_broker, tmp_path):
    stream, store = Stream(own_broker), tmp_path / "store"
    stream.send_some(source=400, target=100, labels=20)
    with Process([*TLSTREAM, "run", *stream.flags(), "--store", store, "--workers=1"], tmp_path / "log") as job:
        stream.await_exact(store, job)
        client = serve(store)
        report, page = visit(at(client)), visit(at(client, "label"))
        expect(report.locator("#job")).to_have_text("job running")
        shown(page)
        page.keyboard.press("1")
        expect(page.locator("#labelled")).to_have_text("21")

        own_broker.kill()
        client.until("/status", lambda reply: reply.json["job"]["state"] == "waiting")
        report.reload()
        expect(report.locator(".warning", has_text="waiting on an input")).to_be_visible()
        assert report.inner_text("#job") == "job waiting"
        page.keyboard.press("2")
        expect(page.locator("#labelled")).to_have_text("22")
