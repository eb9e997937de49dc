import os
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from tests.serving.statuses import STATES, made_up
from tlstream import InputError, TransferClassifier, TransferRegressor, save
from tlstream.report.page import render, write_report
from tlstream.store.store import Store

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a page, and check afterwards that it asked for nothing but itself and broke no rule of its policy."""
    opened = []

    def open_page(url, **options):
        page, requests, complaints = browser.new_page(**options), set(), []
        page.on("request", lambda request: requests.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        opened.append((page, url, requests, complaints))
        page.goto(url)
        return page

    yield open_page
    for page, url, requests, complaints in opened:
        page.close()
        assert (requests, complaints) == ({url}, [])


def written(status, folder):
    (folder / "page.html").write_text(render(status), encoding="utf-8")
    return (folder / "page.html").as_uri()


def drawn(page):
    """The sections in which a series takes up room and has a colour."""
    return set(
        page.eval_on_selector_all(
            "svg path:is([class*=stroke-c], [class*=fill-c])",
            """paths => paths.filter(path => {
                const style = getComputedStyle(path), colour = style.stroke == 'none' ? style.fill : style.stroke;
                return path.getBoundingClientRect().width > 20 && /^rgb\\([1-9]/.test(colour);
            }).map(path => path.closest('section').id)""",
        )
    )


def test_the_live_page_opens_with_the_token_as_the_password_and_draws_its_charts(serve, store, visit):
    url = f"http://127.0.0.1:{serve(store, token='sesame').port}/"
    page = visit(url, http_credentials={"username": "me", "password": "sesame"})
    assert re.match(r"The model is right on \d+\.\d% of target rows\. The source", page.inner_text("h1"))
    assert drawn(page) == {"error", "experts", "sources", "shift"}
    assert page.locator("#confusion td").count() == 4


@pytest.mark.parametrize(
    ("state", "charts"),
    [
        ("labelled", "error experts sources shift throughput lag"),
        ("ten classes", "error experts sources shift throughput lag"),
        ("many classes", "error experts sources shift throughput lag"),
        ("regression", "error experts sources shift residuals throughput lag"),
        ("no labels", "shift throughput lag"),
        ("source only", "throughput lag"),
        ("no model", ""),
    ],
)
def test_every_state_draws_what_it_can_and_fits_a_phone(visit, tmp_path, state, charts):
    page = visit(written(STATES[state], tmp_path), viewport={"width": 360, "height": 740}, offline=True)
    assert drawn(page) == set(charts.split())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not re.search(r"\b(None|nan|inf)\b", page.inner_text("body"))


def test_text_stands_out_from_its_card_in_light_and_in_dark(visit, tmp_path):
    def luminance(selector, paint):
        colour = page.eval_on_selector(selector, f"element => getComputedStyle(element).{paint}")
        return (np.array(re.findall(r"\d+", colour), float) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05

    page = visit(written(STATES["labelled"], tmp_path))
    assert luminance("section", "backgroundColor") / luminance("svg text", "fill") > 4.5
    page.emulate_media(color_scheme="dark")
    assert luminance("svg text", "fill") / luminance("section", "backgroundColor") > 4.5


def test_a_column_or_class_named_as_a_script_stays_text(visit, tmp_path):
    rng = np.random.default_rng(0)
    column, model = f"</svg>{SCRIPT}", TransferClassifier(random_state=0)
    for domain, count in ((0, 200), (-1, 60)):
        x = rng.normal(domain, 1, (2, count))
        table, y = pa.table({column: x[0], r"$\温度$": x[1]}), np.where(x[0] > domain, SCRIPT, '"><img src=x>')
        model.partial_fit(table, y, sample_domain=domain)
    save(model, tmp_path / "store")
    write_report(Store(tmp_path / "store"), tmp_path / "report.html")
    # Without the policy, so that it is the escaping that is tested.
    page = visit((tmp_path / "report.html").as_uri(), bypass_csp=True)
    assert page.locator("script, img").count() == 0
    assert set(page.locator("#shift svg title").all_text_contents()) == {column, r"$\温度$"}
    assert set(page.locator("#confusion th[scope=row]").all_text_contents()) == {SCRIPT, '"><img src=x>'}


def test_every_other_name_is_escaped_too():
    status = made_up([f"{SCRIPT}{n}" for n in range(20)], features=[SCRIPT], sources=[SCRIPT])
    status |= {"label": [SCRIPT], "left_out": {SCRIPT: SCRIPT}}
    status["missing_jumps"] = [{"column": SCRIPT, "usual": 0.0, "recent": 0.5}]
    assert "<script" not in render(status, problem=SCRIPT)


def test_the_report_holds_no_value_of_a_row(tmp_path):
    rng = np.random.default_rng(0)
    model = TransferRegressor(random_state=0)
    for domain, shares in ((0, [0.9, 0.1]), (-1, [0.1, 0.9])):
        size = rng.choice([73519.0, 86243.0, 91577.0], 80)
        table = pa.table({"ward": rng.choice(["oncology", "maternity"], 80, p=shares), "size": size})
        model.partial_fit(table, size / 1000 + rng.normal(size=80), sample_domain=domain)
    save(model, tmp_path / "store")
    write_report(Store(tmp_path / "store"), tmp_path / "report.html")
    text = re.sub(r"<[^>]*>", " ", (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert " ward " in text and "Residuals" in text
    assert not re.search("oncology|maternity|73,?519|86,?243|91,?577", text)


def test_a_report_that_cannot_be_written_says_where(store, tmp_path):
    with pytest.raises(InputError, match=r"cannot write the report to .*absent"):
        write_report(Store(store), tmp_path / "absent" / "report.html")
