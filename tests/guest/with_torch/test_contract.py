"""The promises of docs/reference/your-process.md, as seen from outside on two real ranks."""

import json
from pathlib import Path

import pytest

from tests.helpers import LOG, OFFLINE, ROOT, TESTS, changed_package, python_path, run, succeeded
from tests.ranks import answers
from tests.warm import warm_torchrun

PROGRAM = TESTS / "guest/programs/guests.py"
ONE_HANDLER = {"handlers": ["ProcessLog"]}
TIMER = {"threads": ["mlptools-timer"]}
VARIABLES_OF_A_GROUP = ["LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "NCCL_SOCKET_IFNAME"]
FILE = {"files": [LOG]}


def test_single_records():
    zero, one = answers(2, PROGRAM, "single_records")
    assert (zero["changes"], one["changes"]) == ([ONE_HANDLER | TIMER | FILE], [ONE_HANDLER | TIMER])
    for each in (zero, one):
        assert (each["collectives"], each["store"]) == (["barrier", "barrier", "all_reduce"], {})
        assert each["packages"] == ["distributed", "logger", "records"]


def test_attach_replaces_one_method_of_mllogs():
    for each in answers(2, PROGRAM, "attached"):
        assert each["changes"] == [ONE_HANDLER | FILE | {"attributes": ["mllogger._log_helper"]}]
        assert (each["collectives"], each["store"]) == ([], {})


def test_a_run():
    for each, file in zip(answers(2, PROGRAM, "a_run"), (FILE, {}), strict=True):
        lasting = ONE_HANDLER | TIMER | file | {"variables": ["MLPTOOLS_STREAM"]}
        while_open = lasting | {"variables": ["COMPLIANCE_FILE", "MLPTOOLS_RUN_SEED", "MLPTOOLS_STREAM"]}
        assert each["changes"] == [while_open, lasting]
        assert (each["collectives"], each["store"]) == (["all_reduce"] * 3 + ["barrier"], {})
        assert each["packages"] == ["check", "distributed", "logger", "records", "run", "runlog", "spec"]


@pytest.mark.parametrize(
    ("framework", "per_evaluation", "variables"),
    [("lightning", 2, ["PL_GLOBAL_SEED", "PL_SEED_WORKERS"]), ("transformers", 1, [])],
)
def test_a_callback(framework, per_evaluation, variables):
    pytest.importorskip(framework, reason="needs the framework")
    succeeded(run(*warm_torchrun(framework), PROGRAM, framework, env=OFFLINE | python_path(ROOT)))
    for rank, file in enumerate((FILE, {})):
        each = json.loads(Path(f"seen-{rank}.json").read_text())
        left = {"variables": ["MLPTOOLS_CALLBACK_SEED", "MLPTOOLS_STREAM", *variables]}
        assert each["changes"] == [ONE_HANDLER | TIMER | file | left]
        assert (each["collectives"], each["store"]) == (["all_reduce"] * 3 * per_evaluation + ["barrier"], {})
        assert not {"launch", "report", "reproduce", "series", "submission"} & set(each["packages"])


def test_setup_dist_sets_variables_until_cleanup_and_a_short_wait_opens_nothing():
    torchs = {"attributes": ["sys.excepthook"]}  # as after any init_process_group
    for each in answers(2, PROGRAM, "its_own_group", MLPTOOLS_WAIT_SECONDS="20"):
        in_the_group, afterwards = each["changes"]
        assert in_the_group == torchs | TIMER | {"variables": VARIABLES_OF_A_GROUP}
        assert afterwards in (torchs, torchs | TIMER)  # which ends within a second
        assert (each["opened"], each["packages"]) == (0, ["distributed"])


@pytest.mark.parametrize(
    ("line", "part", "name"),
    [
        ("import signal; signal.signal(15, print)", "signals", "SIGTERM"),
        (
            "import signal; signal.getsignal = lambda number, real=signal.getsignal: real(number)",
            "attributes",
            "signal.getsignal",
        ),
        ("shared_logger.logger.handlers[0].addFilter(bool)", "handlers", "StreamHandler"),
        ("os.dup2(os.open(os.devnull, os.O_WRONLY), 2)", "streams", "2"),
    ],
)
def test_the_onlooker_sees_a_planted_fault(line, part, name):
    last = "process_log = ProcessLog()\n"
    folder = changed_package("logger/process_log.py", (last, f"{last}{line}\n"))
    seen = answers(2, PROGRAM, "single_records_from", folder)[0]
    assert name in seen["changes"][0][part]
