"""Logging from a function that torch.compile has compiled, or whose graph is being captured."""

import re
import sys

import pytest
import torch

from tests.helpers import TESTS, python, records, run, succeeded
from tests.warm import warm

PROGRAM = TESTS / "logger/programs/log_from_compiled_code.py"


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
    assert last[0].meta("batch") == [11.0, 11.0] and {each.meta("file") for each in last} == {str(PROGRAM)}
    if torch.__version__ < "2.7":
        return  # whose compiled code gives a call the line before
    lines = [PROGRAM.read_text().splitlines()[each.meta("lineno") - 1].strip() for each in last]
    assert [line.partition("(")[0] for line in lines] == [
        "mlptools.ssd_print",
        "wrapper.event",
        "run.log",
        "run.accuracy",
    ]


@pytest.mark.matrix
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


def test_a_read_that_cuda_refuses_during_another_streams_capture_is_not_logged_as_text():
    source = """
        import mlptools
        class Tensor:
            def tolist(self):
                raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        mlptools.ssd_print("loss", [Tensor()])
    """
    done = succeeded(python(source))
    assert done.stdout == "" and "loss is not logged, as a tensor cannot be read during CUDA graph" in done.stderr


def test_counting_samples_neither_breaks_a_graph_nor_recompiles_it_in_each_step():
    succeeded(warm(PROGRAM.with_name("count_in_a_whole_graph.py")))
    assert records()[-1].meta("samples_count") == sum(32 + 2**24 + 2**31 + 2 + 2 * size for size in range(1, 21))
