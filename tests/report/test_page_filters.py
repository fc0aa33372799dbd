"""What the filters leave in view on a round's page, as a reviewer uses them in a real browser."""

import json
import re

import pytest

from compliance.make_samples import llama_run, write_result
from mlptools.cli import main
from tests.helpers import cli
from tests.report.browser import as_first_opened, browser, open_page, results, tab  # noqa: F401

# ruff: noqa: F811

SHORT = "#result-Beta--results--short--llama31_8b"


@pytest.fixture(scope="module")
def round_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("filters") / "round"

    def submit(organisation, name, nodes, runs=10, evaluations=15, division="closed", **settings):
        minutes = 50.12346 + len(list(root.glob("*/results/*")))
        settings |= {"submission_org": organisation}
        logs = [llama_run(int(minutes) * 10 + index, minutes, evaluations, **settings) for index in range(runs)]
        fields = {"system_name": name, "number_of_nodes": str(nodes), "submitter": organisation, "division": division}
        return write_result(root / organisation, logs, name.split()[0].lower(), cooling="", **fields)

    submit("Alpha", "Openfold box", 8)
    submit("Alpha", "Free XE9680 H200", 16, division="open")
    submit("Beta", "Fast 4xXE9680Lx8H200", 128, evaluations=12)
    submit("Beta", "Short GH200", 3, runs=4, cache_clear=False)
    (submit("Gamma", "Excused", 1, evaluations=12) / "package_checker_params").write_text("rcp-bypass")
    assert main(["report", str(root), "-o", str(root.with_name("round.html"))]) == 0
    return root


@pytest.fixture
def page(open_page, round_folder):
    return as_first_opened(open_page(round_folder.with_name("round.html")))


def found(page, text, heading=None):
    (page.get_by_label(f"Filter by {heading}") if heading else page.locator("#filter")).fill(text)
    return {name.split()[0] for name in results(page)["System"]}


def grades(page, anchor):
    return page.locator(f"{anchor} .findings li:visible").evaluate_all("items => items.map(item => item.dataset.grade)")


def test_words_match_the_results_fields_and_whole_words_first(page):
    expected = {
        "closed": {"Openfold", "Fast", "Short", "Excused"},
        "open": {"Free"},
        "openf": {"Openfold"},
        "closed alpha": {"Openfold"},
        "Openfold box": {"Openfold"},
        "waived": {"Excused"},
        "rcp fail": {"Fast", "Excused"},
        "RCP: failed": {"Fast", "Excused"},
        "rcp pass": {"Openfold", "Short"},
        "pass": {"Openfold", "Free", "Excused"},  # Short passes only the RCP check
        "fail": {"Fast", "Short"},
        "64,128": {"Openfold", "Free"},
        "1,024": {"Fast"},
        "64, 128": {"Openfold", "Free"},
        "xe9680": {"Free", "Fast"},
        "h200": {"Free", "Fast"},
        "4 of 10": {"Short"},
        "cache_clear is false": {"Short"},
        "/any/where/round/Beta/results/fast/llama31_8b:": {"Fast"},
        "gamma open": set(),
        "6.1": {"Openfold", "Free", "Fast", "Short", "Excused"},
        "committee": set(),  # only in a remedy
    }
    assert "committee" in page.locator("body").text_content()
    assert {query: found(page, query) for query in expected} == expected


def test_an_empty_list_names_what_matched_nothing(page):
    for query, words in (
        ("alpha gama", "No result matches “gama”."),
        ("alpha rcp fail", "No result matches “alpha” and “rcp fail” together."),
        ("alpha", ""),
    ):
        page.fill("#filter", query)
        assert page.inner_text("#nothing") == words
    assert found(page, "7", "Count") == set() and page.inner_text("#nothing") == "No result matches “7” in Count."


def test_numbers_match_as_people_type_and_paste_them(page, round_folder):
    printed = cli("score", round_folder / "Alpha/results/openfold/llama31_8b").stdout
    pasted = re.search(r"Score: (\S+ min)", printed)[1]
    assert pasted.startswith("50.123") and pasted.split()[0] not in results(page)["Score, minutes"]
    for heading, query, wanted in (
        ("Count", "64,128", {"Openfold", "Free"}),
        ("Count", "8,24,128", {"Excused", "Short", "Free"}),
        ("Count", "1,024", {"Fast"}),
        ("Count", "8, 1,024", {"Excused", "Fast"}),
        ("Count", "128,1,024", {"Free", "Fast"}),
        ("Score", ">50 min <51 min", {"Openfold"}),
        ("Verdict", "failed", {"Fast", "Short"}),
        ("Count", ">1,000", {"Fast"}),
        ("Errors", "<1", {"Openfold", "Free", "Excused"}),
        ("Errors", "0", {"Openfold", "Free", "Excused"}),
        ("Score", pasted, {"Openfold"}),
        ("Score", "50.1235", {"Openfold"}),
        (None, pasted, {"Openfold"}),
    ):
        assert (heading, query, found(page, query, heading)) == (heading, query, wanted)
        found(page, "", heading)


def test_an_open_result_shows_all_its_findings_and_a_folded_one_says_that_it_has_more(page):
    page.click("#rules [value=warning]")
    assert set(grades(page, SHORT)) == {"warning"} and page.inner_text(f"{SHORT} .more") == "Show 2 more findings"
    page.click(f"{SHORT} .runs > summary")
    page.wait_for_selector(f"{SHORT} .more", state="hidden")
    assert "error" in grades(page, SHORT)
    page.click(f"{SHORT} .runs > summary")
    page.click(f"{SHORT} .more")
    page.wait_for_selector(f"{SHORT}.marked")
    assert "error" in grades(page, SHORT)


def test_findings_that_stay_in_view_keep_their_remedy_and_are_counted(page):
    def notes():
        page.locator("#findings .notes").evaluate("notes => notes.open = true")
        shown = (page.locator(f"#findings .notes {part}:visible").count() for part in ("li", ".help"))
        return page.inner_text("#findings .notes summary"), *shown

    assert notes() == ("Notes (3)", 3, 1)
    page.fill("#filter", "gamma")
    assert notes() == ("Notes (1)", 1, 1)
    page.fill("#filter", "")
    assert notes() == ("Notes (3)", 3, 1)


def test_the_keyboard_skips_from_the_filter_just_used_to_the_rows(page):
    def skipped_to():
        page.keyboard.press("Tab")
        assert page.evaluate("document.activeElement.textContent") == "Skip to the rows"
        page.keyboard.press("Enter")
        return page.inner_text("#results tbody a:focus")

    page.locator("#rules [value=run-count]").press("Enter")
    assert skipped_to() == "Short GH200"
    page.click("#clear")
    page.fill("#filter", "gamma")
    assert skipped_to() == "Excused"


def test_a_phone_shows_a_result_on_its_first_screen_and_can_unfold_the_filters(page):
    page.set_viewport_size({"width": 390, "height": 660})
    box = page.locator("#results tbody tr").first.bounding_box()
    assert box["y"] + box["height"] < 660 and not page.is_visible("#rules")
    page.get_by_role("button", name="More filters").click()
    assert page.is_visible("#rules") and found(page, "beta", "Organisation") == {"Fast", "Short"}
    page.get_by_role("button", name="More filters", expanded=True).click()
    assert not page.get_by_label("Filter by Organisation").is_visible()


def test_an_incomplete_result_has_the_odds_that_score_gives(page, round_folder):
    (score,) = json.loads(cli("score", round_folder / "Beta/results/short", "--format", "json").stdout)["results"]
    assert score["rcp_pass_chance"] > 0.99
    assert "Odds with 10 runs: over 99% chance of passing the RCP check, likely factor 1.000" in page.inner_text(SHORT)
    assert page.get_by_text("Odds with").count() == page.get_by_text("RCP so far: pass").count() == 1
