"""Finding one's way about a round's page, in a real browser: filters, links and the address."""

from urllib.parse import quote

import pytest

from compliance.make_samples import llama_run, write_result
from mlptools.cli import main
from tests.helpers import cli_json
from tests.report.browser import MARKUP, as_first_opened, browser, open_page, results, sorted_by, tab  # noqa: F401

# ruff: noqa: F811

# Each system's organisation, folder, accelerator, nodes of eight accelerators, and minutes. Twin has Box's logs.
SYSTEMS = {
    "Box": ("Alpha", "box_n1", "NVIDIA B200-SXM-180GB", 1, 80),
    "Pod 8 racks": ("Alpha", "pod_n64", "NVIDIA GB200", 64, 8),
    "Rack": ("Beta", "rack_n16", "NVIDIA B200", 16, 18),
    "Twin": ("Beta", "twin_n1", "MI355X", 1, 80),
    "Tower": ("Gamma", "tower_n1", "MI355X", 1, 70),
}
BOX, POD, RACK, TWIN, TOWER = (f"#result-{each[0]}--results--{each[1]}--llama31_8b" for each in SYSTEMS.values())


@pytest.fixture(scope="module")
def round_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("search") / "round"
    for name, (organisation, folder, model, nodes, minutes) in SYSTEMS.items():
        runs = [llama_run(minutes * 10 + index, minutes + index / 10) for index in range(2 if name == "Rack" else 10)]
        fields = {"system_name": name, "accelerator_model_name": model, "number_of_nodes": str(nodes)}
        write_result(root / organisation, runs, folder, status="sold out" if name == "Tower" else "Preview", **fields)
    assert main(["report", str(root), "-o", str(root.with_name("round.html"))]) == 0
    return root


@pytest.fixture
def page(open_page, round_folder):
    return as_first_opened(open_page(round_folder.with_name("round.html")))


def systems(page):
    return results(page)["System"]


def rules_shown(page):
    return page.locator(".findings li:visible").evaluate_all("items => items.map(item => item.dataset.rule)")


def column_filter(page, heading):
    return page.get_by_label(f"Filter by {heading}")


def test_the_free_filter_knows_rules_grades_counts_and_folders(page):
    expected = {
        "same-logs": ["Box", "Twin"],
        "same-l": ["Box", "Twin"],
        "Warnings": ["Twin"],
        "beta note": ["Rack"],
        "run-count same-logs": ["Box", "Rack", "Twin"],
        "run-count warning": [],
        "micro_batch_size": ["Pod 8 racks", "Rack"],  # only in the text of findings
        "llama31_8b 8": ["Box", "Twin", "Tower"],
        "llama31_8b 64": [],
        "512": ["Pod 8 racks"],
        "355": ["Twin", "Tower"],
        "Pod 8 racks": ["Pod 8 racks"],
        "b200": ["Box", "Rack"],
        "pod_n64": ["Pod 8 racks"],
        "Beta/results/twin_n1/llama31_8b/": ["Twin"],
    }
    for query, wanted in expected.items():
        page.fill("#filter", query)
        assert (query, systems(page)) == (query, wanted)


def test_each_column_has_a_filter(page):
    assert page.locator(".filters input").count() == len(results(page))
    for heading, query, wanted in (
        ("Count", "8", ["Box", "Twin", "Tower"]),
        ("Count", "12", []),
        ("Count", "8, 512", ["Box", "Pod 8 racks", "Twin", "Tower"]),
        ("Count", "> 8 <512", ["Rack"]),
        ("Count", "9-512", ["Pod 8 racks", "Rack"]),
        ("Score", "8", ["Pod 8 racks"]),
        ("Score", "<75", ["Pod 8 racks", "Tower"]),
        ("System", "_n1/llama", ["Box", "Twin", "Tower"]),
        ("Accelerator", "B200", ["Box", "Rack"]),
        ("Organisation", "rack", []),
    ):
        column_filter(page, heading).fill(query)
        assert (heading, query, systems(page)) == (heading, query, wanted)
        column_filter(page, heading).fill("")
    column_filter(page, "Count").fill("8")
    column_filter(page, "Organisation").fill("a")
    page.fill("#filter", "mi355x beta")
    assert systems(page) == ["Twin"] and page.locator(".result:visible").count() == 1
    page.click("#clear")
    assert systems(page) == list(SYSTEMS)


def test_the_tally_by_rule_filters_the_table_and_the_findings(page):
    tally = page.locator("#rules button")
    by_rule = ["run-count 1", "system-file 1", "same-logs 1", "batch-arithmetic 2"]
    assert tally.all_text_contents() == ["2 errors", "1 warning", "2 notes", *by_rule]
    for button, wanted, rules in (
        ("same-logs", ["Box", "Twin"], ["same-logs"] * 2),
        ("batch-arithmetic", ["Pod 8 racks", "Rack"], ["batch-arithmetic"] * 2),  # notes, which were folded
        ("2 errors", ["Rack"], ["system-file", "run-count"]),
    ):
        tally.filter(has_text=button).click()
        assert (systems(page), rules_shown(page)) == (wanted, rules)
        assert button in page.get_by_role("button", pressed=True).inner_text()
    assert page.inner_text("#matches-outside") == "and 1 finding outside the results"
    page.get_by_role("button", pressed=True).click()
    assert systems(page) == list(SYSTEMS)


def test_a_finding_about_a_system_file_goes_with_its_results(page):
    for query, is_shown in (("tower", True), ("alpha", False), ("sold out", True)):
        page.fill("#filter", query)
        assert page.is_visible("#findings") == is_shown


def test_both_halves_of_a_pair_link_to_each_other(page, round_folder):
    for one, other in ((BOX, TWIN), (TWIN, BOX)):
        assert page.locator(f"{one} .findings li", has_text="[same-logs]").locator("a").get_attribute("href") == other
    findings = [each for folder in cli_json("check", round_folder)["folders"] for each in folder["findings"]]
    assert [each["other_path"] for each in findings if "other_path" in each] == [
        str(round_folder / "Alpha/results/box_n1/llama31_8b")
    ]


def top_of(page, selector):
    return page.locator(selector).bounding_box()["y"]


def assert_arrived_at(page, anchor):
    page.wait_for_selector(f"{anchor}.marked:focus .runs[open] .js-plotly-plot")
    assert -1 < top_of(page, anchor) < 60 and page.locator(".marked").count() == 1 and page.url.endswith(anchor)


def test_a_link_marks_opens_and_focuses_the_last_result_which_links_back(page):
    page.set_viewport_size({"width": 1300, "height": 2000})  # taller than the result
    page.get_by_role("link", name="Tower", exact=True).press("Enter")
    assert_arrived_at(page, TOWER)
    page.go_back()
    page.wait_for_selector("#results a:focus")
    page.go_forward()
    assert_arrived_at(page, TOWER)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    row = page.locator("#results tr.marked:has(a:focus)")
    assert "Tower" in row.inner_text() and 0 < row.bounding_box()["y"] < 2000


def test_a_link_that_is_followed_again_opens_what_was_folded_since(page):
    for _ in range(2):
        page.get_by_role("link", name="Box", exact=True).dispatch_event("click")  # scrolling would change the address
        assert_arrived_at(page, BOX)
        page.click(f"{BOX} .runs > summary")


def test_a_link_shows_a_result_that_the_filter_hides_and_back_undoes_each_step(page):
    page.fill("#filter", "beta")
    page.click("#rules [value=same-logs]")
    page.click(f"{TWIN} .findings a")
    assert_arrived_at(page, BOX)
    assert systems(page) == ["Twin"]
    page.go_back()
    page.wait_for_selector(BOX, state="hidden")
    page.go_back()
    page.wait_for_selector(RACK)
    assert page.input_value("#filter") == "beta" and systems(page) == ["Rack", "Twin"]


def test_the_address_holds_the_filters_the_sorting_and_the_place(page):
    page.fill("#filter", "llama")
    column_filter(page, "Count").fill("<512")
    for heading in ("Score, minutes", "Accelerator", "Accelerator"):
        sorted_by(page, heading)
    page.get_by_role("link", name="Twin", exact=True).click()
    address = page.url
    assert address.endswith(f"?filter=llama&count=%3C512&sort=score&sort=-accelerator{TWIN}")
    page.goto("about:blank")
    page.goto(address)
    assert_arrived_at(page, TWIN)
    assert systems(page) == ["Box", "Rack", "Tower", "Twin"] and column_filter(page, "Count").input_value() == "<512"


def test_a_reload_and_back_from_another_page_return_to_the_result_that_was_scrolled_to(page):
    page.fill("#filter", "8")
    page.get_by_role("link", name="Box", exact=True).click()
    page.click(f"{TWIN} .runs > summary")
    page.click(f"{TWIN} .evaluations > summary")
    page.locator(TWIN).evaluate("result => scrollBy(0, result.getBoundingClientRect().top + 900)")
    page.wait_for_function("anchor => location.hash === anchor && Math.round(history.state.top) === -900", arg=TWIN)
    # It is read by a script, as a locator would wait for a load that a page from Firefox's cache does not have.
    view = """anchor => document.body?.matches(".drawn") && {
      top: document.querySelector(anchor).getBoundingClientRect().top,
      tables: all(`${anchor} caption`).filter((each) => each.checkVisibility()).length,
      state: [document.querySelector(".marked").id, freeFilter.value],
      systems: all("#results tbody tr:not([hidden]) a").map((link) => link.textContent),
    }"""
    expected = {"top": pytest.approx(-900, abs=2), "tables": 10, "state": [BOX[1:], "8"]}
    expected["systems"] = ["Box", "Twin", "Tower"]
    page.reload()
    assert page.wait_for_function(view, arg=TWIN).json_value() == expected
    page.goto("about:blank")
    page.evaluate("setTimeout(() => history.back())")
    assert page.wait_for_function(view, arg=TWIN).json_value() == expected


def test_an_odd_address_stays_text_and_a_missing_result_is_said_to_be(page, round_folder):
    address = round_folder.with_name("round.html").as_uri()
    page.goto(f"{address}?filter={quote(MARKUP)}&count=(&sort=constructor&sort=-#result-{quote(MARKUP)}%")
    assert page.input_value("#filter") == MARKUP and page.inner_text("#matches") == "0 of 5 results"
    assert page.is_visible("#missing") and page.locator("#x").count() == 0


def test_the_contents_lead_to_each_part_and_headings_stay_in_view(page):
    def is_on_top(selector):
        return page.locator(selector).first.evaluate(
            """element => {
                const box = element.getBoundingClientRect();
                return element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
            }"""
        )

    page.set_viewport_size({"width": 1300, "height": 400})
    contents = page.get_by_role("navigation", name="Contents").get_by_role("link")
    parts = ["Results", "Findings outside the results", "Time against accelerators", "Each result"]
    assert contents.all_inner_texts() == parts
    contents.nth(2).click()
    assert top_of(page, "#benchmarks") == pytest.approx(40, abs=2)
    page.locator("#results tbody tr").nth(2).evaluate("row => row.scrollIntoView()")
    assert is_on_top("nav") and is_on_top("#results th")
    page.get_by_role("link", name="Tower", exact=True).click()
    page.locator(f"{TOWER} .js-plotly-plot").last.evaluate("chart => scrollBy(0, chart.getBoundingClientRect().top)")
    assert is_on_top("nav") and is_on_top(f"{TOWER} h2")
