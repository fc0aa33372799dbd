"""The page about a log, a result or a round, in a real browser. The tests of the round share one load of it."""

import re
import shutil
from pathlib import Path

import pytest

from compliance.make_samples import SAMPLES, START_MS, llama_run, write, write_result
from mlptools import check_submission, score_results
from mlptools.cli import main
from tests.helpers import changed, cli, line_of, python, succeeded
from tests.report.browser import FITS_THE_WINDOW, MARKUP, browser, columns, open_page, results, sorted_by, tab, tooltip  # noqa: F401
from tests.submission.one_epoch_runs import oc20_run

# ruff: noqa: F811

WARMUP = {"opt_learning_rate_warmup_steps": 0, "opt_learning_rate_decay_steps": 1_200_000}
LONG_INIT = {"time_ms": START_MS - 23 * 60_000}
SMALL, BIG, FEW, MID = (
    f"#result-{organisation}--results--{system}--llama31_8b"
    for organisation, system in (("Alpha", "small"), ("Alpha", "big"), ("Beta", "few"), ("Gamma", "mid"))
)


def runs(minutes, seed, count=10, **settings):
    return [llama_run(seed + index, minutes + index / 10, **settings) for index in range(count)]


@pytest.fixture(scope="module")
def round_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("page") / "round"
    small = runs(1000, 0)
    small[3] = changed(small[3], "opt_name", value=MARKUP)
    folder = write_result(root / "Alpha", small, "small", system_name=MARKUP, accelerator_model_name="<i>X</i>")
    (folder / "result_9.txt").rename(folder / "result_<b>&lt;.txt")
    big = [changed(run, "init_start", **LONG_INIT) for run in runs(9, 10, **WARMUP)]
    big[0] = changed(big[0], "run_stop", meta={"status": "aborted"})
    write_result(root / "Alpha", big, "big", system_name="Big", number_of_nodes="128", accelerator_model_name="Y")
    write_result(root / "Beta", runs(50, 20, count=2), "few", system_name="Few", number_of_nodes="2")
    write_result(root / "Gamma", runs(80, 30), "mid", system_name="Mid", number_of_nodes="12", status="sold out")
    assert main(["report", str(root), "-o", str(root.with_name("round.html"))]) == 0
    return root


@pytest.fixture
def page(open_page, round_folder):
    page = open_page(round_folder.with_name("round.html"))
    page.fill("#filter", "")
    return page


def unfolded(page, system):
    """Follow a system's link, and return its section once that is drawn."""
    link = page.locator("#results").get_by_role("link", name=system)
    link.click()
    section = page.locator(link.get_attribute("href"))
    section.locator(".chart").last.locator(".point").first.wait_for()
    return section


def test_the_table_names_each_result_and_has_no_empty_column(page, round_folder):
    assert sorted_by(page, "Count") == ["8", "16", "96", "1,024"]
    assert results(page) == {
        "Organisation": ["Alpha", "Beta", "Gamma", "Alpha"],
        "System": [MARKUP, "Few", "Mid", "Big"],
        "Accelerator": ["<i>X</i>", "made up", "made up", "Y"],
        "Count": ["8", "16", "96", "1,024"],
        "Benchmark": ["llama31_8b"] * 4,
        "Verdict": ["pass", "fail", "pass", "pass"],
        "Errors": ["", "1", "", ""],
        "Warnings": [str(page.locator(f"{anchor} .badge.warning").count()) for anchor in (SMALL, FEW, MID, BIG)],
        "Runs": ["10", "2 of 10", "10", "10"],
        "Score, minutes": ["1,000.525", "", "80.450", "9.450"],
        "RCP": ["pass", "skipped", "pass", "pass"],
    }
    assert results(page)["Warnings"][3] != "0"
    assert [score.minutes for score in score_results(round_folder)] == pytest.approx([9.45, 1000.525, None, 80.45])


def test_numbers_sort_as_numbers_and_blanks_come_last(page):
    assert sorted_by(page, "Score, minutes") == ["9.450", "80.450", "1,000.525", ""]
    assert sorted_by(page, "Score, minutes") == ["1,000.525", "80.450", "9.450", ""]
    assert sorted_by(page, "Organisation") == ["Alpha", "Alpha", "Beta", "Gamma"]
    assert sorted_by(page, "Organisation") == ["Gamma", "Beta", "Alpha", "Alpha"]


def test_the_filter_keeps_the_rows_with_every_word(page):
    for query, systems in (("ALPHA big", {"Big"}), ("fail", {"Few"}), (".*", set()), ("made", {"Few", "Mid"})):
        page.fill("#filter", query)
        assert (set(results(page)["System"]), page.inner_text("#matches")) == (systems, f"{len(systems)} of 4 results")
    page.fill("#filter", "")
    assert len(results(page)["System"]) == 4


def test_every_finding_is_shown_and_tolerated_errors_are_called_so(page, round_folder):
    shown = page.locator(".findings li").all_text_contents()
    findings = list(check_submission(round_folder).findings())
    assert findings and [each for each in findings if not any(each.message in text for text in shown)] == []
    assert "sold out" in page.inner_text("#findings") and "Gamma/systems/mid.json" in page.inner_text("#findings")
    (tolerated,) = page.locator("li:has(.tolerated-error)").all_text_contents()
    assert f"result_3.txt:{line_of(llama_run(), 'opt_name')}" in tolerated
    assert re.search(
        "3 of 4 results pass; 31 of 32 logs pass; 2 errors;.* 1 tolerated error", page.inner_text("#tally")
    )


def test_a_benchmark_has_its_time_against_accelerators_and_what_differs(page):
    chart = page.locator("#benchmarks .chart")
    points = chart.evaluate("chart => chart.data.flatMap(each => [...each.x, ...each.y])")
    assert points == pytest.approx([8, 1000.525, 1024, 9.45, 96, 80.45])
    assert tooltip(page, chart.locator(".point").first)[:2] == [f"Alpha: {MARKUP}", "<i>X</i>"]
    assert tooltip(page, chart.locator(".point").nth(1)) == ["Alpha: Big", "Y", "minutes: 9.45", "accelerators: 1,024"]
    differing = columns(page.locator("#differences table"))
    assert list(differing) == ["Result", *sorted(WARMUP)]


def test_a_result_is_drawn_once_it_is_opened(page):
    assert page.locator(f"{MID} .chart").count() == 4 and page.locator(f"{MID} svg").count() == 0
    section = unfolded(page, "Mid")
    assert section.locator(".shape-label-text").all_text_contents() == ["target 3.3"] * 2
    assert section.locator(".settings div", has_text="global_batch_size").locator("dd").inner_text() == "32"
    mean, minimum, converged, _ = section.locator(".chart").last.evaluate(
        "chart => chart.data.map(each => each.y[each.x.indexOf(32)])"
    )
    assert f"minimum of {minimum:.0f} (reference mean {mean:.0f}" in section.inner_text() and converged == 184320


def test_the_timeline_leaves_untimed_init_to_the_table(page):
    section = unfolded(page, "Big")
    first, last = (
        section.locator("figure", has_text="Timeline").locator(".chart").evaluate("chart => chart.layout.xaxis.range")
    )
    assert first == 0 and 9.9 <= last < 11
    assert columns(section.locator("table"))["Untimed init, minutes"] == ["25"] * 10


def test_log_text_stays_text(page):
    section = unfolded(page, "&amp;")
    timeline = section.locator("figure", has_text="Timeline").locator(".chart")
    assert "result_<b>&lt;.txt " in timeline.locator(".ytick").all_text_contents()
    assert tooltip(page, timeline.locator(".point path").nth(9))[0] == "result_<b>&lt;.txt"
    differing = columns(section.locator("table").last)
    assert list(differing) == ["Run", "opt_name"] and '<b id=\\"x\\">' in differing["opt_name"][3]
    assert section.locator(".settings div", has_text="opt_name").locator("dd").inner_text() == "varies by run"
    assert page.locator("#x, i, a[href='#x']").count() == 0


@pytest.mark.parametrize("width", [400, 1300])
def test_no_column_is_clipped(page, width):
    unfolded(page, "Mid")
    page.set_viewport_size({"width": width, "height": 900})
    page.wait_for_function(f"() => {FITS_THE_WINDOW}")  # the charts follow later
    hidden = page.locator(".scrolls").evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)")
    assert max(hidden) == 0


def test_one_column_ranks_scaled_unscaled_and_weak_results(open_page):
    for name, place, models in (
        ("Few", "weak", 5),
        ("Many", "weak", 10),
        ("Scaled", "strong", 5),
        ("Plain", "strong", 5),
    ):
        write_result(Path("Org"), map(oc20_run, range(models)), name, f"{place}/oc20", system_name=name)
    Path("Org/results/Scaled/strong/oc20/scaling.json").write_text('{"scaling_factor": 1.5}')
    assert main(["report", "Org"]) == 0
    page = open_page("report.html")
    best_first = ["92.000 minutes", "138.000 minutes", "0.093 models a minute", "0.051 models a minute"]
    assert sorted_by(page, "Score") == best_first and results(page)["System"] == ["Plain", "Scaled", "Many", "Few"]
    assert results(page)["Factor"] == ["1.0", "1.5", "1.0", "1.0"]
    arrow = page.locator("#results th[aria-sort]")
    assert arrow.get_attribute("aria-sort") == "ascending"
    for pasted in ("98.0 min to train 5 models on 32 devices each", "0.051 models a minute"):
        page.fill("#filter", pasted)
        assert results(page)["System"] == ["Few"]
    page.fill("#filter", "weak")
    assert results(page)["Score"] == best_first[2:] and arrow.get_attribute("aria-sort") == "descending"
    assert sorted_by(page, "Score") == best_first[:1:-1] and arrow.get_attribute("aria-sort") == "ascending"
    assert page.locator(".plots h2:visible").all_inner_texts() == ["Throughput against accelerators"]
    weak = page.locator("#throughputs figure", has_text="oc20 (weak): higher is better").locator(".chart")
    assert weak.evaluate("chart => chart.data[0].y") == pytest.approx([5 / 98, 10 / 108])
    assert weak.locator(".ytitle").text_content() == "models a minute"


def test_each_accelerator_has_one_look_of_its_own_and_a_failing_result_is_crossed(open_page):
    def submit(system, model, place="strong", **fields):
        folder = f"{place}/oc20"
        write_result(Path("Org"), map(oc20_run, range(5)), system, folder, accelerator_model_name=model, **fields)

    for index in range(11):
        submit(f"chip{index}", f"Chip {index}")
    submit("sxm", "NVIDIA H100-SXM5-80GB")
    submit("pcie", "H100 PCIe", "weak")
    submit("free", "nvidia h100", "weak", division="open")
    submit("failing", "Chip 3", number_of_nodes="2")
    write(Path("Org/results/failing/strong/oc20/result_5.txt"), oc20_run(5))
    assert main(["report", "Org"]) == 0
    page = open_page("report.html")
    strong, weak = page.locator(".plots figure").evaluate_all(
        """figures => figures.map(figure => Object.fromEntries(figure.querySelector(".chart").data.map((each, index) =>
            [figure.querySelectorAll("li")[index].lastChild.textContent, [each.marker.color, each.marker.symbol, each.x]]
        )))"""
    )
    assert strong.pop("fails its check")[1:] == ["x-thin-open", [16]]
    assert len({(colour, shape) for colour, shape, _ in strong.values()}) == len(strong) == 12
    colour, shape, counts = strong["H100"]
    assert weak == {"H100": [colour, shape, counts], "H100, open division": [colour, f"{shape}-open", counts]}


@pytest.fixture
def late_page(open_page):
    """The page of a run whose clock stops between its second evaluation and its third, and whose first is NaN."""
    stopped = changed(llama_run(minutes=30, evaluations=3), "run_stop", time_ms=START_MS + 27 * 60_000)
    assert main(["report", str(write(Path("late.log"), changed(stopped, "eval_accuracy", value=float("nan"))))]) == 0
    return open_page("report.html")


def test_evaluations_after_run_stop_are_marked(late_page):
    for caption in ("against progress", "against time"):
        figure = late_page.locator("figure", has_text=caption)
        assert figure.locator(".chart").evaluate("chart => chart.data[0].marker.symbol") == ["circle", "x-thin-open"]
        assert tooltip(late_page, figure.locator(".point").last)[-1] == "after run_stop"
        assert "marks an evaluation after run_stop" in figure.inner_text()


def test_a_table_gives_every_evaluation_without_hovering(late_page):
    late_page.get_by_text("Each run's evaluations").press("Enter")
    assert columns(late_page.get_by_role("table", name="late.log")) == {
        "Samples": ["12,288", "24,576", "36,864"],
        "Minutes": ["10", "20", "30"],
        "Value": ["nan", "3.7309", "3.28"],
        "Clock": ["", "", "after run_stop"],
    }
    assert late_page.locator(".evaluations .scrolls").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_a_failing_log_shows_its_errors_and_charts_at_once(open_page):
    assert main(["report", str(SAMPLES / "wrong.log")]) == 0
    page = open_page("report.html")
    assert page.text_content("h1") == "wrong.log fail" and page.inner_text("#tally").startswith("2 errors. Rules")
    assert page.locator(".findings code").all_inner_texts() == ["wrong.log:17", "wrong.log:19"]
    assert page.locator(".js-plotly-plot").count() == 4
    last = page.locator(".chart").first.locator(".point").last
    assert tooltip(page, last) == ["wrong.log", "eval_accuracy: 3.28", "samples: 184,320"]


@pytest.mark.parametrize(
    "log",
    [
        [],
        llama_run()[:20],
        llama_run()[:60],
        *(
            changed(llama_run(), key, **{field: value})
            for key, field in [("run_start", "time_ms"), ("eval_stop", "time_ms"), ("global_batch_size", "value")]
            for value in (float("nan"), float("inf"), -1e308)
        ),
    ],
)
def test_a_broken_log_gives_charts_with_finite_numbers_only(log):
    assert main(["report", str(write(Path("run.log"), log))]) == 0
    text = Path("report.html").read_text(encoding="utf-8")
    assert "<h1>run.log" in text and ("is unfinished" in text) == (len(log) == 60)
    assert not re.search("NaN|Infinity", "".join(re.findall('application/json">(.*?)</script>', text)))


def anchors_of(path):
    assert main(["report", path]) == 0
    return re.findall('<section class="result" id="(.*?)"', Path("report.html").read_text(encoding="utf-8"))


def test_anchors_are_distinct_and_outlast_other_results():
    for name in ("a b", "a+b", "a-b", "a--b", "a/b", "results/a-b", "top", '"><i>\u00e9'):
        write(Path("top", name, "result_0.txt"), llama_run(evaluations=1))
    before = anchors_of("top")
    assert len(set(before)) == 8 and "result-a--b" in before
    assert all(re.fullmatch(r"[\w-]+", anchor, re.ASCII) for anchor in before)
    shutil.rmtree("top/a b")
    assert anchors_of("top") == [*before[:2], *before[3:]]


def test_each_benchmark_among_loose_logs_keeps_its_anchor():
    write(Path("logs/a.log"), changed(llama_run(), "submission_benchmark", value="flux1"))
    write(Path("logs/b.log"), llama_run())
    flux, llama = anchors_of("logs")
    Path("logs/a.log").unlink()
    assert anchors_of("logs") == [llama] != [flux]


def test_a_report_never_overwrites_a_log():
    shutil.copy(SAMPLES / "clean.log", "run.log")
    assert cli("report", "run.log", "-o", "run.log").returncode == 2
    assert Path("run.log").read_bytes() == (SAMPLES / "clean.log").read_bytes()


def test_previous_finds_resubmitted_logs_and_is_never_overwritten():
    earlier = write_result(Path("old/Org"), runs(50, 0, count=1), cooling="air") / "result_0.txt"
    write_result(Path("Org"), runs(50, 0, count=1), cooling="water")
    succeeded(cli("report", "Org", "--previous", "old"))
    text = Path("report.html").read_text(encoding="utf-8")
    assert "is it the same system? Changed: cooling" in text and "compared with those of old." in text
    assert "is read from" in cli("report", "Org", "--previous", "old", "-o", earlier).stderr


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("logs/a.log --previous Org", "logs/a.log is not a folder"),
        ("logs --previous Org", "logs holds only loose logs"),
        ("Org Org --previous Org", "several paths make a comparison"),
        ("Org --previous gone", "--previous gone: it is not a folder"),
        ("Org --previous logs", "--previous logs: it holds no result_*.txt"),
    ],
)
def test_previous_is_refused_where_it_cannot_apply(arguments, reason):
    write(Path("logs/a.log"), llama_run())
    write_result(Path("Org"), [llama_run()])
    done = cli("report", *arguments.split())
    assert done.returncode == 2 and reason in done.stderr and not Path("report.html").exists()


def test_a_missing_extra_gives_the_install_command():
    done = python(
        "import sys; sys.modules['jinja2'] = None; from mlptools.cli import main; sys.exit(main(['report', '.']))"
    )
    assert (done.returncode, done.stderr) == (2, "mlptools: jinja2 is not installed: pip install jinja2\n")
