"""The records that ssd_print and mllogger log. Each test is a real process without torch, as the logger is global."""

from pathlib import Path

import pytest

from tests.helpers import keys, python, records, succeeded

pytestmark = pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")

CALLS = """
    import logging, os, sys, numpy
    from mlperf_logging import mllog
    if sys.argv[1] == "mllog":
        log = mllog.get_mllogger().event
        mllog.config(filename="mllog.log")
    else:
        import mlptools
        log = mlptools.ssd_print if sys.argv[1] == "ssd_print" else mlptools.mllogger.event
    def helper():
        log(key="deep", time_ms=1, stack_offset=2)
    for settings in ({}, {"root_dir": os.getcwd(), "default_namespace": "gpu", "default_clear_line": True}):
        mllog.config(**settings)
        for value in (None, "é\\n%s", 1e-5, float("nan"), 2**70, (1, [2]), {1: None}, numpy.float32(0.9), numpy.eye(2)):
            log("k", value, {"epoch_num": numpy.int64(3)}, time_ms=1)
        log(key="k", namespace="n", metadata={"lineno": 7}, time_ms=1.5, clear_line=False)
        log(key="k", metadata="not a dict", time_ms=1)
        helper()
"""


@pytest.mark.parametrize("way", ["ssd_print", "mllogger"])
def test_lines_match_mllogs_byte_for_byte(way):
    assert succeeded(python(CALLS, way)).stdout == succeeded(python(CALLS, "mllog")).stdout
    assert Path("mlperf_compliance.log").read_bytes() == Path("mllog.log").read_bytes() != b""


def test_the_file_is_made_at_the_first_record():
    source = """
        import os
        from mlperf_logging import mllog
        from mlptools import ssd_print, barrier, get_rank, broadcast_seeds, mllogger, mllog_const
        assert mllogger is mllog.get_mllogger() and os.listdir() == ["script.py"]
        os.environ["COMPLIANCE_FILE"] = "logs/run.log"
        mllogger.start(key=mllog_const.INIT_START)
        ssd_print(key=mllog_const.RUN_STOP, event_type=mllog_const.INTERVAL_END)
    """
    succeeded(python(source))
    assert [(each.event_type, each.metadata["lineno"]) for each in records("logs/run.log")] == [
        ("INTERVAL_START", 7),
        ("INTERVAL_END", 8),
    ]


def test_configuring_twice_never_doubles_a_record():
    source = """
        import logging, logging.config
        from mlperf_logging import mllog
        from mlptools import ssd_print, mllogger
        for name in ("mlperf_compliance.log", "./mlperf_compliance.log", "own.log", "own.log"):
            mllog.config(filename=name)
            ssd_print(key="a")
            mllogger.event(key="b")
        logging.disable(logging.INFO)
        ssd_print(key="c")
    """
    assert succeeded(python(source)).stdout.count(":::MLLOG") == 9
    assert (keys(), keys("own.log")) == (["a", "b"] * 4 + ["c"], ["a", "b"] * 2 + ["c"])


def test_a_users_own_logger_handlers_and_formats_are_used():
    source = """
        import logging
        from mlperf_logging import mllog
        from mlptools import ssd_print, mllogger
        mllogger.logger.handlers[0].setFormatter(logging.Formatter("rank 0 | %(message)s"))
        ssd_print(key="a")
        own = logging.getLogger("own")
        own.addHandler(logging.FileHandler("own.log"))
        mllog.config(logger=own)
        ssd_print(key="b")
    """
    assert succeeded(python(source)).stdout.startswith("rank 0 | :::MLLOG")
    assert (keys(), keys("own.log")) == (["a", "b"], ["b"])


def test_stdout_redirected_to_the_log_file_does_not_double():
    with open("mlperf_compliance.log", "w") as file:
        python("from mlptools import ssd_print; ssd_print('a'); ssd_print('b')", capture_output=False, stdout=file)
    assert keys() == ["a", "b"]


def test_no_value_is_lost():
    source = """
        import array, decimal, pathlib, numpy
        from mlptools import ssd_print, mllogger
        loop = []
        loop.append(loop)
        for log in (ssd_print, mllogger.event):
            for value in (numpy.bool_(True), numpy.longdouble(2), array.array("i", [1]), {numpy.int8(1): range(2)}):
                log(key="plain", value=value, metadata={"m": value})
            for value in (pathlib.PurePath("a"), 1j, loop, {(1, 2): 3}):
                log(key="text", value=value)
    """
    assert succeeded(python(source)).stderr.count("logged as its text") == 8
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
