"""The comparison as a page, in a real browser."""

from pathlib import Path

from compliance.make_samples import llama_run, write, write_result
from mlptools.cli import main
from tests.helpers import changed, cli, python, succeeded
from tests.report.browser import (  # noqa: F401
    FITS_THE_WINDOW,
    MARKUP,
    browser,
    chromium_only,
    columns,
    contrast,
    open_page,
    tab,
    tooltip,
)
from tests.short_runs import stepping

# ruff: noqa: F811


def report(*runs):
    logs = [write(Path(f"{index}.log"), events) for index, events in enumerate(runs)]
    assert main(["report", *map(str, logs)]) == 0
    return "report.html"


def curves(page):
    return page.locator("#curves .chart").evaluate_all(
        "charts => charts.map(chart => chart.data.map(each => [each.x, each.y]))"
    )


def test_the_page_says_what_compare_says_and_draws_it(open_page):
    page = open_page(report(llama_run(), llama_run(2, 72, 18, opt_base_learning_rate=0.002)))
    printed = succeeded(cli("compare", "0.log", "1.log")).stdout
    lines = [line.split() for line in printed.splitlines()]
    assert page.inner_text(".headline") in printed
    rows = [row.split() for row in page.locator("tbody tr").all_inner_texts()]
    assert ["minutes", "60.00", "72.00"] in rows and any(row[0] == "opt_base_learning_rate" for row in rows)
    assert [row for row in rows if row not in lines] == []
    assert page.locator("#notes li").all_inner_texts() == [
        line[6:] for line in printed.splitlines() if line.startswith("note: ")
    ]
    assert page.locator("#gap .bartext").all_text_contents() == ["+11.00", "0.00", "+1.00", "0.00", "0.00", "+12.00"]
    assert tooltip(page, page.locator("#gap .point path").first) == ["B - A, in minutes", "convergence: +11.00"]

    by_progress, by_time = curves(page)
    assert [(x[-1], y[-1]) for x, y in by_progress] == [(184320, 3.28), (221184, 3.28)]
    assert [x[-1] for x, _ in by_time] == [60, 72]
    assert page.locator("#curves .scatterlayer .point").count() == 2 * (15 + 18)
    assert page.locator("#curves .shape-label-text").all_text_contents() == ["target 3.3"] * 2
    last = page.locator("#curves .chart").first.locator(".point").last
    assert tooltip(page, last) == ["B: 1.log", "eval_accuracy: 3.28", "samples: 221,184"]


def test_results_show_each_run_and_fit_a_narrow_window(open_page):
    folders = [
        write_result(
            Path("Org"), [llama_run(seed, minutes + seed, **own) for seed in range(10)], f"{'long_name' * 9}_{minutes}"
        )
        for minutes, own in ((60, {}), (40, {"data_file": "a_long_value" * 5}), (90, {}))
    ]
    assert main(["report", *map(str, folders)]) == 0
    page = open_page("report.html", width=400)
    dashes = page.locator("#curves .chart").first.evaluate("chart => chart.data.map(each => each.line.dash)")
    assert dashes == ["dot", *["solid"] * 8, "dot"] * 3
    assert page.locator("#gap .bartext").all_text_contents()[5::6] == ["-20.00", "+30.00"]
    assert page.locator("#curves .legend li > :last-child").all_inner_texts() == [
        folder.parent.name for folder in folders
    ]
    assert page.evaluate(FITS_THE_WINDOW)
    assert "a_long_value" in page.inner_text("#settings")
    assert page.locator("#settings .scrolls").evaluate("table => table.scrollWidth - table.clientWidth") == 0


def test_log_text_stays_text_in_tables_axes_and_tooltips(open_page):
    events = llama_run(2, 72, **{MARKUP: MARKUP})
    for index in range(15):
        events = changed(events, "eval_accuracy", index, meta={"metric": MARKUP})
    assert main(["report", str(write(Path("a.log"), llama_run())), str(write(Path("<i>&lt;.log"), events))]) == 0
    page = open_page("report.html")
    assert page.locator("#curves .ytitle").all_text_contents() == [MARKUP] * 2  # A's unnamed metric shares these
    assert page.locator("#settings tbody th").all_inner_texts() == [MARKUP]
    last = page.locator("#curves .chart").last.locator(".point").last
    assert tooltip(page, last)[:2] == ["B: <i>&lt;.log", f"{MARKUP}: 3.28"]
    page.click("#evaluations summary")
    assert columns(page.get_by_role("table", name="B: <i>&lt;.log"))["Metric"] == [MARKUP] * 15
    assert page.locator("b, i, a, #x").count() == 0


@chromium_only
def test_the_page_and_its_charts_follow_the_system_into_a_dark_theme(open_page):
    page = open_page(report(llama_run(), llama_run(2, 72)))
    for scheme, sign in (("light", -1), ("dark", 1)):
        page.emulate_media(color_scheme=scheme)
        page.wait_for_function(
            """() => [...document.querySelectorAll(".chart")].every(chart =>
                chart.querySelector(".main-svg").style.background === getComputedStyle(document.body).backgroundColor)"""
        )
        for selector, colour in (("h1", "color"), (".dim", "color"), (".xtitle", "fill"), (".js-line", "stroke")):
            assert sign * contrast(page, selector, colour) > 100


@chromium_only
def test_a_swipe_over_a_chart_scrolls_the_page(open_page):
    page = open_page(report(llama_run(), llama_run(2, 72)), width=400)
    chart = page.locator("#curves .chart").first
    chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
    before, box = page.evaluate("scrollY"), chart.bounding_box()
    finger = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        points = [] if kind == "touchEnd" else [{"x": 200, "y": box["y"] + 60 + 30 * step}]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    finger.detach()
    page.wait_for_function("before => scrollY < before", arg=before)
    assert chart.evaluate("chart => chart.layout.yaxis.autorange")


def test_a_value_that_is_no_finite_number_is_left_out_of_its_curve(open_page):
    odd = changed(changed(llama_run(2), "eval_accuracy", 3, value=float("nan")), "eval_accuracy", 4, value="none")
    assert [[len(x) for x, _ in chart] for chart in curves(open_page(report(llama_run(), odd)))] == [[15, 13]] * 2


def test_a_part_that_a_log_does_not_show_is_not_drawn_as_zero(open_page):
    blind = [event for event in llama_run(2, 72) if event["key"] not in ("eval_start", "eval_stop")]
    page = open_page(report(llama_run(), blind, llama_run(3)))
    assert page.locator("#gap .bartext").all_text_contents()[2::6] == ["unknown", "0.00"]
    assert "1.log does not show when it evaluates" in page.inner_text("#notes")


def test_a_refusal_writes_no_page_and_no_log_is_overwritten():
    write(Path("a.log"), llama_run())
    before = write(Path("b.log"), changed(llama_run(), "submission_benchmark", value="flux1")).read_bytes()
    done = cli("report", "a.log", "b.log")
    assert done.returncode == 2 and "different benchmarks" in done.stderr and not Path("report.html").exists()
    assert "is read from" in cli("report", "b.log", "b.log", "-o", "b.log").stderr
    assert Path("b.log").read_bytes() == before


def test_a_missing_chart_library_gives_the_install_command():
    write(Path("a.log"), llama_run())
    done = python(
        "import sys; sys.modules['plotly'] = None; from mlptools.cli import main; sys.exit(main(['report', 'a.log', 'a.log']))"
    )
    assert (done.returncode, done.stderr) == (2, "mlptools: plotly is not installed: pip install plotly\n")


def test_sides_of_another_scale_get_ratios_and_short_runs_a_projection(open_page):
    page = open_page(report(llama_run(), llama_run(2, 6), stepping([0.6] * 20)))
    rows = [" ".join(row.split()) for row in page.locator("#gap tbody tr").all_inner_texts()]
    assert rows[1] == "training throughput / 10" and page.inner_text("#gap thead").split()[-1] == "B"
    assert page.locator("#gap .bartext").count() == 6 and "640 samples so far" in page.inner_text("body")
    assert "this is a projection" in page.inner_text("#notes")
    legends = [page.locator(f"{part} .legend .key").all_inner_texts() for part in ("#gap", "#curves")]
    assert legends == [["C"], ["A", "B"]]  # B has no bars, and C no evaluation


def test_no_chart_shows_minutes_between_two_scales(open_page):
    page = open_page(report(llama_run(), llama_run(2, 6)))
    assert page.locator("#gap .chart").count() == 0 and "10 times as fast" in page.inner_text(".headline")
