"""Logging from a function that torch.compile has compiled."""

import re
import sys

from tests.helpers import PROGRAMS, python, records, run, succeeded

PROGRAM = PROGRAMS / "log_from_compiled_code.py"


def traced_files(done):
    return set(re.findall(r"start tracing \S+ (.*):\d+", done.stderr))


def test_the_logger_is_not_traced():
    done = succeeded(run(sys.executable, PROGRAM, env={"TORCH_LOGS": "dynamo"}))
    assert traced_files(done) == {str(PROGRAM)}
    assert "mlptools: " not in done.stderr and not re.search(r"(?m)^W\d|Warning", done.stderr)
    last = records()[-5:-1]
    assert [(each.key, each.value) for each in last] == [
        (key, 44.0) for key in ("ssd_print", "wrapper", "run", "eval_accuracy")
    ]
    lines = [PROGRAM.read_text().splitlines()[each.meta("lineno") - 1].strip() for each in last]
    assert [line.partition("(")[0] for line in lines] == [
        "mlptools.ssd_print",
        "wrapper.event",
        "run.log",
        "run.accuracy",
    ]
    assert last[0].meta("batch") == [11.0, 11.0]


def test_a_first_call_from_compiled_code_traces_only_the_decorator():
    source = """
        import torch
        from mlptools import ssd_print
        torch.compile(lambda loss: ssd_print("loss", loss + 1), backend="eager")(torch.ones(()))
    """
    done = succeeded(python(source, env={"TORCH_LOGS": "dynamo"}))
    assert {file.rpartition("/")[2] for file in traced_files(done) if "/mlptools/" in file} == {"untraced.py"}
    assert records()[0].value == 2 and "Warning" not in done.stderr


def test_logging_does_not_import_the_compiler():
    succeeded(python("import sys, torch, mlptools; mlptools.ssd_print('k'); assert 'torch._dynamo' not in sys.modules"))
