"""What a person waits for: `status`, and the page for labelling. Also the README's table and pictures of the demo."""

import shutil
import subprocess
import sys
import time

import numpy as np
from playwright.sync_api import sync_playwright
from pyarrow import csv

from benchmarks.figures import IMAGES, table
from benchmarks.serving.servers import TLSTREAM, serving
from tlstream.demo.wine import Demo

DEMO_SEEDS, CLICKS = 5, 31
DEMO_COUNTS = (0, 8, 16, 32, 64, 128)
"""These go on past the demo's own, to show the source's lead shrink."""
TIMED_CLICK = """async answer => {
    const text = id => document.getElementById(id).textContent, before = {row: text("row"), labelled: text("labelled")};
    const start = performance.now(), times = [];
    document.querySelector(`#classes [value=${answer}]`).click();
    for (const id in before) {
        do await new Promise(requestAnimationFrame);
        while (text(id) === before[id] || !document.querySelector("#values div"));
        times.push(performance.now() - start);
    }
    return times;
}"""


def status_start(store):
    def seconds(command):
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    commands = {'`python -c "import pyarrow"`': [sys.executable, "-c", "import pyarrow"]}
    commands["`tlstream status`"] = [*TLSTREAM, "status", store]
    times = np.median([[seconds(command) for command in commands.values()] for _ in range(11)], axis=0)
    lines = [[name, f"{1000 * each:.0f}", f"{each / times[0]:.2f}"] for name, each in zip(commands, times, strict=True)]
    return table(["Command", "Milliseconds", "Ratio"], lines)


def demo(folder):
    rounds = [list(Demo(folder / f"wine-{seed}", seed).run(DEMO_COUNTS, workers=None)) for seed in range(DEMO_SEEDS)]
    means = np.mean(np.array(rounds, float), axis=0)
    lines = [
        [f"{labels:.0f}", *("" if np.isnan(share) else f"{share:.1%}" for share in shares), f"{saved:.0f}"]
        for (labels, *shares, _), saved in zip(means, np.median(np.array(rounds, float)[..., -1], axis=0), strict=True)
    ]
    return table(["Red wines labelled", "tlstream", "White wines only", "Red wines only", "Labels saved"], lines)


def in_a_browser(folder):
    """The pictures of the demo's report and page, and how soon that page answers a click."""
    wine = Demo(folder / "wine", seed=0)
    list(wine.run(workers=None))
    answers = csv.read_csv(wine.folder / "answers.csv").to_pydict()
    truth = dict(zip(answers["id"], answers["good"], strict=True))
    with sync_playwright() as playwright, serving(wine.store, "--learn") as port:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 800})
        page.goto(wine.report().as_uri())
        last = page.locator("#confusion").bounding_box()
        top = {"x": 0, "y": 0, "width": 1120, "height": last["y"] + last["height"] + 11}
        page.screenshot(path=IMAGES / "report.png", full_page=True, clip=top)

        page.set_viewport_size({"width": 820, "height": 620})
        page.goto(f"http://127.0.0.1:{port}/label")
        times = []
        for _ in range(CLICKS):
            page.wait_for_selector("#values div")
            page.wait_for_selector("#labelled:text-matches('[0-9]')")
            times.append(page.evaluate(TIMED_CLICK, truth[page.inner_text("#row").split()[-1]]))
        page.screenshot(path=IMAGES / "label.png")
    # The first label waits for the learner to start.
    lines = zip(("The next row", "Learned, and the new score shown"), np.transpose(times[1:]), strict=True)
    rows = [[name, f"{np.median(each):,.0f}", f"{each.max():,.0f}"] for name, each in lines]
    return table([f"Milliseconds, over {CLICKS - 1} clicks", "Median", "Longest"], rows)
