"""Fixtures that open pages in a real, headless Chromium, and with --matrices in Firefox too."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import PATIENCE_SECONDS, matrix

MARKUP = '</script><b id="x">&amp;%{y}</b><a href="#x">$$a$$</a>'

# Playwright can give Firefox neither a touch screen nor a colour scheme.
chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
FITS_THE_WINDOW = "document.documentElement.scrollWidth === document.documentElement.clientWidth"

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module", params=["chromium", matrix("firefox-esr")])
def browser(request):
    """An offline browser. It ends with its module, as Playwright's event loop would be in other tests' way."""
    program = shutil.which(request.param)
    if not program:
        pytest.skip(f"needs {request.param} on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        if request.param == "chromium":
            launched = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        else:  # this channel drives a stock Firefox, through WebDriver BiDi
            launched = playwright.firefox.launch(channel="moz-firefox", executable_path=program)
        context = launched.new_context(offline=True)
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield context
        launched.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for a module's pages, since a new one starts a process and compiles the chart library again."""
    return browser.new_page()


@contextlib.contextmanager
def watched(page):
    """Fail if the page asks for anything but itself, or has an error."""
    trouble = []
    listeners = {
        "request": lambda request: (
            (request.is_navigation_request() and request.url.startswith("file:")) or trouble.append(request.url)
        ),
        # A request that the page's policy blocks shows only as an error on the console.
        "console": lambda message: message.type == "error" and trouble.append(message.text),
        "pageerror": lambda error: trouble.append(error),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert trouble == []


@pytest.fixture
def open_page(tab):
    """Open a file, unless it is open already, and wait for its charts. The page is watched until the test ends."""

    def opened(path, width=1300):
        tab.set_viewport_size({"width": width, "height": 900})
        if re.split("[?#]", tab.url)[0] != (address := Path(path).resolve().as_uri()):
            tab.goto(address)
            tab.wait_for_selector("body.drawn")
        return tab

    with watched(tab):
        yield opened
    tab.emulate_media(color_scheme="light")


def columns(table):
    """Return the visible cells of a table, by heading."""
    return table.evaluate(
        """table => Object.fromEntries([...table.tHead.rows[0].cells].map((heading, index) => [heading.textContent,
            [...table.tBodies[0].rows].filter(row => row.checkVisibility()).map(row => row.cells[index].textContent)]))"""
    )


def results(page):
    return columns(page.locator("#results table"))


def sorted_by(page, heading):
    page.locator("#results").get_by_role("button", name=heading, exact=True).click()
    return results(page)[heading]


def contrast(page, selector, colour):
    """Return how much lighter a CSS colour of an element is than the page's background, from -255 to 255."""
    return page.locator(selector).first.evaluate(
        r"""(element, name) => {
            const lightness = (colour) => colour.match(/\d+/g).slice(0, 3).reduce((sum, each) => sum + each / 3, 0);
            return lightness(getComputedStyle(element)[name]) - lightness(getComputedStyle(document.body).backgroundColor);
        }""",
        colour,
    )


def tooltip(page, point):
    """Return the lines that show when the mouse is on a point of a chart."""
    # Plotly puts off a hover that follows another within 50 ms, and shows the old tooltip meanwhile.
    page.mouse.move(0, 0)
    page.wait_for_selector(".hovertext", state="detached")
    point.scroll_into_view_if_needed()
    point.hover(force=True)
    lines = page.locator(".chart", has=page.locator(":hover")).locator(".hovertext tspan.line")
    lines.first.wait_for()
    return lines.all_text_contents()


def as_first_opened(page):
    """Return a page as it first opens. It is not loaded again, as that takes a second."""
    # One script, since between two the page's timer could write the last test's place into the address again.
    page.evaluate(
        """document.querySelectorAll('details').forEach(each => each.open = false);
        scrollTo(0, 0);
        history.pushState(null, '', location.pathname);
        dispatchEvent(new PopStateEvent('popstate'));"""
    )
    return page
