"""Fixtures that open pages in a real, headless Chromium."""

import shutil
from pathlib import Path

import pytest

from tests.helpers import PATIENCE_SECONDS

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Open a file and wait for its charts. The test fails if the page asks for anything else, or has an error."""
    context, trouble = chromium.new_context(offline=True), []
    context.set_default_timeout(PATIENCE_SECONDS * 1000)

    def opened(path, width=1300):
        page, address = context.new_page(), Path(path).resolve().as_uri()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        # A request that the page's policy blocks shows only as an error on the console.
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(address)
        page.wait_for_selector("body.drawn")
        return page

    yield opened
    context.close()
    assert trouble == []
