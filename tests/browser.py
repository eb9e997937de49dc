"""A real browser, for the tests of the pages."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Open a page as a new person. Afterwards, check that it used no other host, threw nothing and kept its policy."""
    contexts, complaints = [], []

    def open_page(url, **options):
        def note(request):
            if urlsplit(request.url).netloc != urlsplit(url).netloc or (url.startswith("file:") and request.url != url):
                complaints.append(request.url)

        contexts.append(context := browser.new_context(**options))
        context.on("request", note)
        context.on("weberror", lambda error: complaints.append(error.error))
        # The browser logs each refusal and lost connection, which some tests bring about.
        context.on("console", lambda line: line.text.startswith("Failed to load") or complaints.append(line.text))
        context.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page = context.new_page()
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []
