"""Every round and benchmark of the installed mlperf-logging is known, and a shape that is not expected is an error."""

import os
import shutil
from pathlib import Path

import pytest

from mlptools import CheckError
from mlptools.spec import benchmarks, rounds, upstream


def test_every_installed_round_has_an_entry():
    assert [each for each in upstream.installed_rounds() if each[1] not in rounds.KNOWN[each[0]]] == []


def test_every_installed_benchmark_has_an_entry_and_readable_references():
    pairs = [(each, name) for each in rounds.installed() for name in each.benchmarks]
    assert {name for _, name in pairs} - benchmarks.KNOWN.keys() == set()
    assert sum(len(upstream.rcp_entries(each.usage, each.version, name)) for each, name in pairs) > 500


def test_a_round_that_is_not_known_is_like_the_one_before(monkeypatch):
    present = [*upstream.installed_rounds(), ("training", "9.0.0"), ("training", "10.0.0")]
    monkeypatch.setattr(upstream, "installed_rounds", lambda: present)
    *_, known, ninth, tenth = (each for each in rounds.installed.__wrapped__() if each.usage == "training")
    assert known.last_day < ninth.last_day and (tenth.version, tenth.last_day) == ("10.0.0", None)
    assert tenth.requires_whole_output and tenth.closed_init_minutes == 30


@pytest.mark.parametrize(
    ("read", "file", "old", "new"),
    [
        (upstream.rcp_tables, "rcp_checker/rcp_checker.py", "submission_runs =", "runs ="),
        (upstream.rcp_tables, "rcp_checker/rcp_checker.py", "\nclass RCP", "\nbenchmark in ['other']\nclass RCP"),
        (
            upstream.system_fields,
            "system_desc_checker/system_desc_checker.py",
            "required_fields = [",
            "required_fields = [*more, ",
        ),
        (upstream.rcp_entries, "rcp_checker/training_5.1.0/rcps_llama31_8b.json", '"BS"', '"batch"'),
    ],
)
def test_a_shape_that_is_not_expected_is_an_error(monkeypatch, read, file, old, new):
    arguments = ("training", "5.1.0", "llama31_8b") if file.endswith(".json") else ()
    Path(file).parent.mkdir(parents=True)
    shutil.copy(Path(upstream._PACKAGE_FOLDER, file), file)
    monkeypatch.setattr(upstream, "_PACKAGE_FOLDER", os.getcwd())
    assert read.__wrapped__(*arguments)
    Path(file).write_text(Path(file).read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(CheckError, match="has a form that mlptools does not know"):
        read.__wrapped__(*arguments)
