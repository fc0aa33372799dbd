"""The records that ssd_print and mllogger log. Each test is a real process without torch, as the logger is global."""

from pathlib import Path

import pytest

from tests.helpers import TESTS, keys, line_with, python, records, succeeded

CALLS = TESTS / "logger/programs/same_calls.py"
PROGRAM = TESTS / "logger/programs/logger_uses.py"
pytestmark = pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")


@pytest.mark.parametrize("way", ["ssd_print", "mllogger"])
def test_lines_match_mllogs_byte_for_byte(way):
    assert succeeded(python(CALLS, way)).stdout == succeeded(python(CALLS, "mllog")).stdout
    assert Path("mlperf_compliance.log").read_bytes() == Path("mllog.log").read_bytes() != b""


def test_the_file_is_made_at_the_first_record():
    succeeded(python(PROGRAM, "name_the_file_after_importing"))
    assert [(each.event_type, each.metadata["lineno"]) for each in records("logs/run.log")] == [
        ("INTERVAL_START", line_with("INIT_START", PROGRAM)),
        ("INTERVAL_END", line_with("RUN_STOP", PROGRAM)),
    ]


def test_giving_mllog_the_same_file_doubles_no_record():
    assert succeeded(python(PROGRAM, "configure_files")).stdout.count(":::MLLOG") == 5
    assert (keys(), keys("own.log")) == (["a", "b", "a", "b", "c"], ["a", "b", "c"])


def test_plain_mllogs_records_reach_the_file_through_one_more_handler():
    source = """
        from mlperf_logging import mllog
        plain = mllog.get_mllogger()
        before, handlers = dict(vars(plain)), list(plain.logger.handlers)
        from mlptools import attach, ssd_print
        plain.event("a", clear_line=True); ssd_print("b"); plain.event(3)
        assert vars(plain) == before and plain.logger.handlers[:-1] == handlers
    """
    assert succeeded(python(source)).stdout == Path("mlperf_compliance.log").read_text() and keys()[:2] == ["a", "b"]


def test_a_users_own_logger_handlers_and_formats_are_used():
    assert succeeded(python(PROGRAM, "own_format_and_logger")).stdout.startswith("rank 0 | :::MLLOG")
    assert (keys(), keys("own.log")) == (["a", "b"], ["b"])


def test_stdout_redirected_to_the_log_file_does_not_double():
    with open("mlperf_compliance.log", "w") as file:
        python("from mlptools import ssd_print; ssd_print('a'); ssd_print('b')", capture_output=False, stdout=file)
    assert keys() == ["a", "b"]


def test_no_value_is_lost():
    assert succeeded(python(PROGRAM, "odd_values")).stderr.count("logged as its text") == 8
    assert [each.value for each in records()] == [
        True,
        2.0,
        [1],
        {"1": [0, 1]},
        "a",
        "1j",
        ["[[...]]"],
        {"(1, 2)": 3},
    ] * 2
    assert all(each.metadata["m"] == each.value for each in records() if each.key == "plain")


def test_ssd_print_appends_and_warns_of_an_earlier_run():
    helper = "from mlptools import ssd_print; ssd_print('cache_clear', True)"
    training = "from mlptools import ssd_print; ssd_print('seed', 1)"
    assert [("already holds a run" in python(source).stderr) for source in (helper, training, training)] == [
        False,
        False,
        True,
    ]
    assert keys() == ["cache_clear", "seed", "seed"]


def test_other_ranks_log_only_when_asked_and_read_no_value():
    source = """
        from mlptools import ssd_print
        class Tensor:
            def tolist(self): raise SystemExit("read")
        ssd_print(key="quiet", value=Tensor(), sync=False)
        ssd_print(key="init_start", all_ranks=True)
    """
    succeeded(python(source, env={"RANK": "3", "WORLD_SIZE": "4"}))
    assert keys() == ["init_start"]
