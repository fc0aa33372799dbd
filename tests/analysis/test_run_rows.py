"""`table --runs`: every run as a row."""

import io
import re
import warnings
from pathlib import Path

import openpyxl
import pandas
import pytest

from compliance.make_samples import llama_run, write, write_result
from mlptools.spec.accelerators import plain_name
from tests.helpers import ROOT, cli, cli_json, succeeded
from tests.short_runs import stepping

ROUND_5_1_MS = 1_759_000_000_000


def frame(*paths):
    text = succeeded(cli("table", *paths, "--runs", "--format", "csv")).stdout
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return pandas.read_csv(io.StringIO(text))


def two_rounds_and_experiments():
    for name, start_ms, minutes in (("v5.1", ROUND_5_1_MS, 70), ("v6.1", 1_788_000_000_000, 60)):
        runs = [llama_run(seed, minutes + seed, start_ms=start_ms) for seed in range(10)]
        write_result(Path("all", name, "Org"), runs, "node", accelerator_model_name="NVIDIA H100-SXM5-80GB")
    write(Path("all/tries/old.log"), llama_run(start_ms=ROUND_5_1_MS))
    write(Path("all/tries/slurm-7.out"), stepping([9] + [2] * 19, opt_base_learning_rate=0.002))


def test_rounds_and_loose_logs_share_one_header():
    two_rounds_and_experiments()
    rows = frame("all", "all/v5.1/Org/results/node/llama31_8b/result_0.txt").set_index("path")
    assert len(rows) == 22 and rows.ruleset.value_counts().to_dict() == {"5.1.0": 11, "6.1.0": 11}
    submitted = rows.loc["all/v6.1/Org/results/node/llama31_8b/result_3.txt"]
    assert list(submitted["organisation system accelerator accelerators verdict minutes score_minutes".split()]) == [  # noqa: SIM905
        *("Org", "node", "H100", 8, "pass", 63, 64.5)
    ]
    assert list(submitted[["progress", "seed", "global_batch_size", "opt_name"]]) == [184320, 3, 32, "adamw"]
    assert submitted.throughput == pytest.approx(184320 / 63 / 55) and pandas.isna(submitted.projected_minutes)
    short = rows.loc["all/tries/slurm-7.out"]
    assert list(short[["verdict", "progress", "throughput", "opt_base_learning_rate"]]) == ["fail", 640, 16, 0.002]
    assert pandas.isna(short.minutes) and short.projected_minutes == pytest.approx(191.49, abs=0.01)


def test_every_format_has_the_same_columns_and_rows():
    two_rounds_and_experiments()
    rows, document = frame("all"), cli_json("table", "all", "--runs")
    succeeded(cli("table", "all", "--runs", "-o", "runs.xlsx"))
    header, *cells = openpyxl.load_workbook("runs.xlsx")["runs"].values
    assert list(rows.columns) == document["columns"] == list(header) == list(document["rows"][-1])
    assert list(rows.path) == [row["path"] for row in document["rows"]] == [row[header.index("path")] for row in cells]


def test_text_shows_only_the_settings_that_differ():
    for name, rate in (("a", 0.001), ("b", 0.002)):
        write(Path(f"tries/{name}.log"), llama_run(opt_base_learning_rate=rate, max_steps={"a": 5, "b": 5.0}[name]))
    header, *lines = succeeded(cli("table", "tries", "--runs")).stdout.splitlines()
    assert header.split() == ["path", "verdict", "minutes", "progress", "throughput", "seed", "opt_base_learning_rate"]
    assert lines[1].split() == ["tries/b.log", "fail", "60.000", "184320", "55.85", "1", "0.002"]
    assert "benchmark llama31_8b" in lines[-1] and "global_batch_size 32" in lines[-1]


def test_logged_text_stays_text_and_replaces_no_fact():
    settings = {"path": "=1+1", "=cmd": "a,\n\x1b[2J", "list": [1, "é"], "flag": True, "odd": float("inf")}
    write(Path("a.log"), llama_run(2**63 + 1, **settings))
    write(Path("b.log"), llama_run())
    row = frame("a.log", "b.log").iloc[0]
    assert (row.path, row["setting:path"], row["'=cmd"], row["list"]) == ("a.log", "'=1+1", r"a,\n\x1b[2J", '[1, "é"]')
    assert "\x1b" not in cli("table", "a.log", "b.log", "--runs").stdout
    succeeded(cli("table", "a.log", "--runs", "-o", "runs.xlsx"))
    header, cells = openpyxl.load_workbook("runs.xlsx")["runs"].iter_rows()
    assert str(2**63 + 1) in [cell.value for cell in cells] and "f" not in {cell.data_type for cell in header + cells}


def test_what_is_no_run_is_left_out_and_named():
    write(Path("tries/result_0.txt"), llama_run())
    write(Path("tries/result_0.txt.records"), llama_run())
    write(Path("tries/another.log"), llama_run())
    Path("tries/build.log").write_text("make: done\n")
    assert list(frame("tries").path) == ["tries/result_0.txt", "tries/another.log"]
    assert "tries/build.log: left out: no MLLOG records" in cli("table", "tries", "--runs").stderr
    done = cli("table", "tries/build.log", "--runs")
    assert done.returncode == 2 and "there is no run for a table" in done.stderr


def test_a_log_is_not_overwritten():
    before = write(Path("a.log"), llama_run()).read_bytes()
    assert cli("table", "a.log", "--runs", "-o", "a.log").returncode == 2 and Path("a.log").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        (
            "H100",
            ["NVIDIA H100-SXM5-80GB", "NVIDIA H100 80GB HBM3", "NVIDIA H100-PCIe-80GB", "nvidia hgx_h100", "H100NVL"],
        ),
        ("A100", ["NVIDIA A100 - PCIe - 80 GB", "NVIDIA A100-SXM4-80GB (400W)"]),
        ("B200", ["NVIDIA Blackwell GPU (B200-SXM-180GB)", "NVIDIA HGX B200"]),
        ("GB300", ["NVIDIA Blackwell Ultra GPU (GB300)", "NVIDIA GB300 NVL72"]),
        ("GH200", ["NVIDIA GH200 Grace Hopper Superchip 96GB"]),
        ("L40S", ["NVIDIA L40S"]),
        ("RTX A5000", ["NVIDIA RTX A5000"]),
        ("MI325X", ["AMD Instinct MI325X 256GB HBM3E DLC", "MI325x"]),
        ("Gaudi2", ["Habana Gaudi2", "Intel(R) Gaudi(R) 2 AI Accelerator"]),
        ("TPU v5p", ["TPU-v5p", "tpu v5p"]),
        ("TPU v6e", ["TPU-trillium", "TPU v6e"]),
        ("New Chip 9", ["New  Chip 9"]),
        (None, ["N/A", "", None]),
    ],
)
def test_an_accelerator_has_one_name(name, spellings):
    assert {plain_name(each) for each in spellings} == {name}


@pytest.mark.matrix
def test_all_published_runs(published):
    rows = frame(published)
    logs = [str(log) for log in published.rglob("result_*.txt") if log.parent.name != "pruned_results"]
    assert sorted(rows.path) == sorted(logs) and len(logs) > 1800
    assert set(rows.accelerator[rows.accelerator_model_name.str.contains("H100", na=False)]) == {"H100"}


def test_the_manuals_two_questions_are_answered(capsys):
    for name, start_ms, minutes in (("5.1", ROUND_5_1_MS, 200), ("6.1", 1_788_000_000_000, 100)):
        runs = [llama_run(seed, minutes, start_ms=start_ms) for seed in range(10)]
        write_result(Path(name, "Dell"), runs, f"node-{name}", accelerator_model_name="NVIDIA HGX B200")
    write(Path("experiments/try-7.log"), stepping([2] * 20))
    succeeded(cli("table", "5.1", "6.1", "experiments", "--runs", "-o", "runs.csv"))
    exec(
        "".join(re.findall(r"```py\n(.*?)```", (ROOT / "docs/reference/scores.md").read_text("utf-8"), re.S)),
        {"pandas": pandas},
    )
    *_, rank, rounds, _, scores = (line.split() for line in capsys.readouterr().out.splitlines())
    assert (rank[-3:], rounds[1:], scores) == (["2", "of", "3"], ["5.1.0", "6.1.0"], ["llama31_8b", "200.0", "100.0"])
