"""A round's table is the official summarizer's, in every format, and writing it harms nothing."""

import csv
import io
import json
import os
import random
import shutil
import sys
from pathlib import Path

import openpyxl
import pytest

from compliance import compare, official
from compliance.make_samples import SAMPLES, START_MS, event, llama_run, write, write_result
from mlptools.cli import main
from tests.helpers import TESTS, changed, python, succeeded, without
from tests.submission.helpers import ten_runs, with_power

ORG = Path("round/Org")


@pytest.fixture
def table(capsys):
    def run(*arguments, status=0):
        assert main(["table", *map(str, arguments), "--jobs", "1"]) == status
        return capsys.readouterr()

    return run


def three_runs(evaluations=15, **settings):
    return ten_runs(evaluations, **settings)[:3]


def deepcam_run(minutes):
    names = {"benchmark": "deepcam", "division": "open", "org": "Org", "platform": "sample", "status": "onprem"}
    values = {f"submission_{name}": value for name, value in names.items()}
    values |= dict.fromkeys(("cache_clear", "train_samples", "eval_samples", "number_of_nodes"), 2)
    marks = "init_start init_stop run_start epoch_start epoch_stop eval_start eval_stop"
    return [
        *(event(key, value) for key, value in (values | {"accelerators_per_node": 4}).items()),
        *(event(key, epoch_num=1) for key in marks.split()),
        event("eval_accuracy", 0.9, epoch_num=1),
        event("run_stop", None, START_MS + minutes * 60_000, status="success"),
    ]


def rows_of(output):
    return list(csv.DictReader(io.StringIO(output.out)))


def assert_official(table, ruleset="6.1.0", usage="training"):
    """Hold both CSVs against the summarizer's, cell by cell, and return the detailed one's rows."""
    theirs = official.tables(f"{shutil.copytree('round', 'copy')}/{{*}}", ruleset, usage)
    for kind, flags in (("plain", []), ("detailed", ["--detailed"])):
        output = table("round", "--format", "csv", "--ruleset", ruleset, *flags)
        ours = official.csv_rows(output.out)
        assert len(ours) == len(theirs[kind]) > 1
        for our_row, their_row in zip(ours, theirs[kind], strict=True):
            assert numbers(our_row[: len(their_row)]) == numbers(their_row)
    return rows_of(output)


def numbers(row):
    return [f"{float(cell):.10g}" if cell.replace(".", "", 1).isdigit() else cell for cell in row]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_made_up_round_has_the_summarizers_cells_in_its_order(table):
    chance = random.Random(0)
    spoilt = [without(run, "max_steps") for run in three_runs()]
    results = {
        "pass": (three_runs(16), {"hw_notes": 'a, "b"\nc\u00a0é', "sw_notes": ""}),
        "fast": (three_runs(5), {"framework": "TensorFlow 2 commit hash = 1234"}),
        "between": (three_runs(5, global_batch_size=48), {"number_of_nodes": 16}),
        "large": (three_runs(global_batch_size=4096), {"system_name": "tpu-v3", "accelerator_model_name": "tpu-v3"}),
        "open": (three_runs(), {"division": "open"}),
        "unscored": (spoilt, {}),
        "aborted": ([changed(run, "run_stop", meta={"status": "aborted"}) for run in three_runs()], {}),
    }
    for name, (runs, fields) in results.items():
        submitter = chance.choice("Ab")
        drawn = {"submitter": submitter, "number_of_nodes": chance.choice(("2", "10"))}
        write_result(Path("round", submitter), runs, name, **drawn | fields)
    folder = write_result(ORG, [llama_run(index, 1 + index, 16) for index in range(3)], "powered")
    for index in range(3):
        marks = [event("power_measurement_start"), event("power_measurement_stop", None, START_MS + 1000)]
        readings = [marks[0], event("power_reading", 900 + index, START_MS + 1000), marks[1]]
        write(folder / f"power/result_{index}/node_0.txt", readings)
    (folder / "scaling.json").write_text('{"scaling_factor": 1.5}')
    (folder.parent / "privateid.json").write_text('{"private_id": "red-moon"}')
    write_result(ORG, [], "empty").parent.mkdir()

    rows = assert_official(table)
    assert {row["llama31_8b:RCP"] for row in rows} == {"Pass", "Fail", "Interp. Fail", "Missing", "Unknown state", ""}
    (powered,) = [row for row in rows if row["private_id"] == "red-moon"]
    assert float(powered["llama31_8b:Energy"]) == pytest.approx(901 * 120 * 1.5)


def test_hpc_has_a_table_for_each_scaling(table):
    runs = [deepcam_run(minutes) for minutes in range(1, 6)]
    for system, place in (("both", "strong"), ("both", "weak"), ("many", "weak")):
        write_result(ORG, runs, system, f"{place}/deepcam", division="open", system_name=system)
    assert [row["system"] for row in assert_official(table, "3.0.0", "hpc")] == ["both"]
    assert "the plain one has 2 rows" in table("round", "--ruleset=3.0", "--format=csv", "--detailed").err
    strong, weak = json.loads(table("round", "--ruleset=3.0", "--format=json").out)["tables"]
    assert (strong["scaling"], [row["deepcam:number_of_models"] for row in weak["rows"]]) == ("strong", [5, 5])
    table("round", "--ruleset=3.0", "-o", "table.xlsx")
    assert openpyxl.load_workbook("table.xlsx")["open weak"].max_row == 4


@pytest.mark.parametrize("name", ["hpc_2.0", "training_5.1/Cisco"])
def test_published_tables(published, table, name):
    shutil.copytree(published / name, Path("round", *Path(name).parts[1:]), copy_function=shutil.copyfile)
    usage, ruleset = compare.round_of(published / Path(name).parts[0])
    assert_official(table, ruleset, usage)


def test_the_comparison_notices_a_wrong_cell_and_a_missing_row():
    header = ["division", "system", "a:GBS", "a:RCP"]
    theirs = [header, ["closed", "x", "32.0", "Pass"]]
    assert not list(compare.table_differences(theirs, theirs, "6.1.0"))
    for ours in ([header], [header, ["closed", "x", "64.0", "Pass"]], [header, ["closed", "x", "32.0"]]):
        assert len(list(compare.table_differences(ours, theirs, "6.1.0"))) == 1


def test_where_the_summarizer_is_wrong_the_table_follows_the_score(table):
    mixed = three_runs()[:2] + three_runs(global_batch_size=64)[2:]
    write_result(ORG, mixed, "mixed", system_name="mixed")
    output = table(SAMPLES, ORG, "--detailed", "--format", "csv")
    mixed_row, sample = rows_of(output)
    assert (mixed_row["llama31_8b:GBS"], mixed_row["llama31_8b:RCP"]) == ("", "Unknown state")
    assert float(sample["llama31_8b:time_to_train"]) == pytest.approx(58.2121, abs=1e-4)
    assert "scaled by the RCP check's factor, 1.01256" in output.err and "different batch sizes" in output.err


def test_precision_and_parallelism_follow_the_official_columns(table):
    write_result(
        ORG, three_runs(tensor_parallelism=4)[:2] + three_runs(tensor_parallelism=4, context_parallelism=2)[2:]
    )
    (row,) = rows_of(table(ORG, "--detailed", "--format", "csv"))
    assert list(row).index("llama31_8b:tensor_parallelism") > list(row).index("code_url")
    assert (row["llama31_8b:tensor_parallelism"], row["llama31_8b:context_parallelism"]) == ("4", "1, 2")
    assert row["llama31_8b:lowest_numerical_precision_in_attn"] == "bfloat16"
    assert list(rows_of(table(ORG, "--detailed", "--format", "csv", "--ruleset", "5.1"))[0])[-1] == "code_url"


def test_nothing_is_left_out_in_silence(table):
    write_result(ORG, [without(run, "max_steps") for run in three_runs()], "unscored", accelerators_per_node="eight")
    write_result(ORG, three_runs(), "unscored", "llama31_8b_old", accelerators_per_node="eight")
    write_result(ORG, three_runs(), "marked")
    (ORG / "systems/marked.json").write_text("{}", "utf-8-sig")
    output = table(ORG)
    assert "no score" in output.out
    for cause in ("3 logs fail their check", "llama31_8b_old: left out", "byte order mark", "no accelerators_count"):
        assert cause in output.err
    notes = json.loads(table(ORG, "--format", "json").out)["notes"]
    assert [f"mlptools: {note['path']}: {note['message']}" for note in notes] == output.err.splitlines()
    assert "try mlptools score" in table(SAMPLES / "clean.log", status=2).err


def test_many_notes_on_one_result_are_counted(table):
    (write_result(ORG, ten_runs(16)) / "power").mkdir()
    notes = json.loads((output := table(ORG, "--format", "json")).out)["notes"]
    assert len(notes) == 8 and len(output.err.splitlines()) == 4 and "5 more notes" in output.err


def test_overlapping_paths_give_each_row_once(table):
    folder = write_result(ORG, three_runs())
    assert (
        len({table(*paths, "--format", "csv").out for paths in ([ORG], [folder], ["round", f"./{ORG}/", folder])}) == 1
    )


def test_text_ranks_results_within_the_terminals_width(table, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    write_result(ORG, three_runs(), "a", system_name="a long name " * 12 + "\x1b[2J")
    write_result(ORG, [llama_run(index, 20) for index in range(3)], "b", system_name="quick")
    title, header, first, *rest = table(ORG).out.splitlines()
    assert title == "llama31_8b: training 6.1.0, closed"
    assert header.split() == ["submitter", "system", "accelerator", "count", "minutes"]
    assert first.split()[1] == "quick" and len(first) == len(header) == max(map(len, rest)) <= 80
    assert "\\x1b[2J" in rest[-1] and "joules" not in table(ORG, "--detailed").out


def test_the_workbook_has_a_sheet_for_each_division_in_sections(table):
    for name, status in (("a", "preview"), ("b", "onprem"), ("c", "soon")):
        write_result(ORG, three_runs(16), name, system_name=name, status=status)
    write_result(ORG, three_runs(), "d", division="open")
    table(ORG, "-o", "table.xlsx")
    book = openpyxl.load_workbook("table.xlsx")
    assert book.sheetnames == ["closed", "open", "notes"]
    header, *lines = book["closed"].values
    assert list(header) == ["ID", *rows_of(table(ORG, "--format", "csv"))[0]]
    assert [line[0] for line in lines] == [
        "Available on-premise",
        "6.1-0000",
        "Preview",
        "6.1-0001",
        "soon",
        "6.1-0002",
    ]
    assert (lines[1][header.index("system")], lines[1][header.index("llama31_8b")]) == ("b", 51)


def test_no_cell_becomes_a_formula_or_a_link(table):
    texts = {"system_name": "=1+1", "framework": "{=1+1}", "status": "@A1", "submitter": "\t-2+3"}
    texts |= {"accelerator_model_name": "https://example.com", "host_processor_model_name": "<r>a & b</r>"}
    write_result(ORG, three_runs(), hw_notes="\x1b\ud800", **texts)
    (row,) = rows_of(table(ORG, "--format", "csv"))
    assert (row["system"], row["availability"], row["submitter"]) == ("'=1+1", "'@A1", "'\t-2+3")
    assert row["notes"] == "\\x1b\\ud800;made up"
    table(ORG, "-o", "table.xlsx")
    cells = [cell for line in openpyxl.load_workbook("table.xlsx")["closed"] for cell in line]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    assert {str(cell.value).rstrip() for cell in cells} >= set(texts.values())


@pytest.mark.parametrize("ending", ["txt", "csv", "json", "xlsx"])
def test_only_the_file_asked_for_is_written(table, ending):
    write_result(ORG, three_runs(14))
    before = files()
    table(ORG, "--detailed", "-o", f"table.{ending}")
    after = files()
    start = {"txt": b"llama31_8b:", "csv": b"division,", "json": b'{"schema"', "xlsx": b"PK"}[ending]
    assert after.pop(Path(f"table.{ending}")).startswith(start) and after == before


def test_an_input_is_never_overwritten(table):
    folder = with_power(write_result(ORG, three_runs()), skip=range(1, 10))
    Path("link.csv").symlink_to(folder / "result_0.txt")
    before = files()
    for path in ("link.csv", ORG / "systems/sample.json", folder / "scaling.json", folder / "power/result_0/sw_0.txt"):
        assert "is read from" in table(ORG, "-o", path, status=2).err
    assert files() == before


def test_a_failed_write_leaves_the_old_file_and_no_other():
    Path("table.csv").write_text("old")
    done = python(TESTS / "submission/programs/table_without_room.py", SAMPLES)
    assert "cannot write table.csv: File too large" in succeeded(done).stderr
    assert os.listdir() == ["table.csv"] and Path("table.csv").read_text() == "old"


def test_a_pipe_is_written_to_and_not_replaced(table):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        table(SAMPLES, "--format", "csv", "-o", "pipe")
        assert reader.read().startswith(b"division,") and Path("pipe").is_fifo()


def test_a_workbook_needs_a_file_and_its_extra(table, monkeypatch):
    assert "add -o" in table(SAMPLES, "--format", "xlsx", status=2).err
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert "pip install xlsxwriter\n" in table(SAMPLES, "-o", "table.xlsx", status=2).err and not os.listdir()
