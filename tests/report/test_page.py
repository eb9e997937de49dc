import re

import numpy as np
import pyarrow as pa
import pytest

from tests.browser import PHONE
from tests.serving.statuses import STATES, job_status
from tlstream import InputError, MarkovSVC, TransferClassifier, TransferRegressor, save
from tlstream.report.page import render, write_report
from tlstream.store.store import Store

SCRIPT = "<script>alert(1)</script>"


def written(status, folder):
    (folder / "page.html").write_text(render(status, "runs/wine"), encoding="utf-8")
    return (folder / "page.html").as_uri()


def drawn(page):
    """The sections in which a series takes up room and has a colour."""
    return set(
        page.eval_on_selector_all(
            "svg .series",
            """paths => paths.filter(path => {
                const style = getComputedStyle(path), colour = style.stroke == 'none' ? style.fill : style.stroke;
                return path.getBoundingClientRect().width > 20 && /^rgb\\([1-9]/.test(colour);
            }).map(path => path.closest('section').id)""",
        )
    )


@pytest.mark.parametrize(
    ("state", "charts"),
    [
        ("labelled", "thresholds changed curve experts sources shift throughput lag"),
        ("ten classes", "changed curve experts shift throughput lag"),  # its one source has all the weight throughout
        ("many classes", "changed curve experts sources shift throughput lag"),
        ("regression", "changed curve experts sources shift residuals throughput lag"),
        ("no labels", "shift throughput lag"),
        ("source only", "throughput lag"),
        ("no model", ""),
    ],
)
def test_every_state_draws_what_it_can_and_fits_a_phone(visit, tmp_path, state, charts):
    page = visit(written(STATES[state](), tmp_path), offline=True, **PHONE)
    assert drawn(page) == set(charts.split())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not re.search(r"\b(None|nan|inf)\b", page.inner_text("body"))
    assert page.locator("section:not(:has(svg, table, ul, .after, .short, code))").count() == 0
    assert all("): " in line for line in page.locator(".glossary li").all_inner_texts()), "an expert is not explained"


def test_the_three_answers_and_the_warnings_on_labels_are_on_the_first_screen(visit, tmp_path):
    status = job_status() | {"labels": {"received": 50, "matched": 0, "pending": 50, "match_rate": 0.0}}
    page = visit(written(status, tmp_path), viewport={"width": 1280, "height": 600})
    questions = ["How good is it?", "What is the source worth?", "Are more labels worth buying?"]
    assert page.locator(".answers h2").all_inner_texts() == questions
    warning = page.locator(".warning", has_text="50 late labels have found no row").bounding_box()
    assert warning["y"] + warning["height"] < 600


def test_a_saved_report_does_not_claim_that_the_job_is_running(visit, tmp_path):
    page = visit(written(job_status(), tmp_path))
    assert page.inner_text("#job") == "job was running when this was saved"
    assert page.get_by_role("link").count() == 0


def test_a_source_named_by_a_number_stands_apart_from_its_weight(visit, tmp_path):
    page = visit(written(STATES["regression"](), tmp_path))
    legend = sorted(page.locator("#sources .legend li").all_inner_texts())
    assert [re.fullmatch(r"source (\d): [<>]?\d+%", entry)[1] for entry in legend] == ["7", "8"]


def test_no_class_name_breaks_in_mid_word_on_a_phone(visit, tmp_path):
    status = job_status(tuple("abcd"))
    status["model"]["classes"] = ["outstanding", "satisfactory", "questionable", "undrinkable"]
    page = visit(written(status, tmp_path), **PHONE)
    lines = """spans => spans.map(span => {
        const range = new Range();
        range.selectNodeContents(span);
        return new Set([...range.getClientRects()].map(box => box.top)).size;
    })"""
    assert page.eval_on_selector_all("#confusion th span", lines) == [1] * 8
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_text_stands_out_from_its_card_in_light_and_in_dark(visit, tmp_path):
    def luminance(selector, paint):
        colour = page.eval_on_selector(selector, f"element => getComputedStyle(element).{paint}")
        return (np.array(re.findall(r"\d+", colour), float) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722] + 0.05

    page = visit(written(job_status(), tmp_path))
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
    status = STATES["many classes"]()
    model, site = status["model"], {"site": SCRIPT, "rows": 9, "labels": 0, "reasons": ["unlabelled"]}
    model["classes"] = [f"{SCRIPT}{name}" for name in model["classes"]]
    model["sources"] = {SCRIPT: model["sources"]["source 7"]}
    model |= {"typos": [[SCRIPT, SCRIPT]], "never_predicted": [SCRIPT], "costs": {SCRIPT: 2}}
    model |= {"changed": [{"feature": SCRIPT, "size": 1}], "sites": {"count": 1, "labelled": 0, "attention": [site]}}
    status |= {"label": [SCRIPT], "left_out": {SCRIPT: SCRIPT}, "rejects": {SCRIPT: 1}}
    status["missing_jumps"] = [{"column": SCRIPT, "usual": 0.0, "recent": 0.5}]
    assert "<script" not in render(status, SCRIPT, problem=SCRIPT)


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
    assert " ward " in text and "prediction minus truth" in text
    assert not re.search("oncology|maternity|73,?519|86,?243|91,?577", text)


def test_a_report_that_cannot_be_written_says_where(tmp_path):
    save(MarkovSVC().fit([[0.0], [1.0]], [0, 1]), store := tmp_path / "store")
    with pytest.raises(InputError, match=r"cannot write the report to .*absent"):
        write_report(Store(store), tmp_path / "absent" / "report.html")
