"""Logs as people have them, and as large as they come."""

import gzip
import lzma
import random
import re
import sys
from pathlib import Path

import pytest

import mlptools
from compliance.make_samples import event, llama_run, text, write
from mlptools.records import reader
from tests.helpers import (
    PROGRAMS,
    checked,
    cli,
    cli_json,
    findings,
    line_of,
    matrix,
    python,
    succeeded,
)

WRONG = llama_run(opt_adamw_beta_2=0.999, submission_org="Zürich 大学")
DATA, LINE = text(WRONG).encode(), line_of(WRONG, "opt_adamw_beta_2")
EXPECTED = ("error", "wrong-value", LINE, "opt_adamw_beta_2 is 0.999, expected 0.95")


def each_line(prefix):
    return re.sub(rb"(?m)^(?=.)", lambda _: prefix, DATA)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(DATA.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(DATA.replace(b"\n", b"\r"), id="CR"),
        pytest.param(b"\xef\xbb\xbf" + DATA, id="BOM"),
        pytest.param(DATA.rstrip(), id="no last newline"),
        pytest.param(each_line(b"[1,0]<stdout>: 2026-08-29 10:00:00 "), id="prefixes"),
        pytest.param(each_line(b" 5%|#\r 10%|##\r"), id="progress bars"),
        pytest.param(each_line(b"\xff\x00\x1b[2J"), id="invalid UTF-8"),
        pytest.param(DATA.replace(b"\\u00fc", "ü".encode()), id="raw UTF-8"),
        pytest.param(DATA.replace(b"\\u00fc", "ü".encode("latin-1")), id="Latin-1"),
    ],
)
def test_the_same_finding_on_the_same_line(data):
    assert findings(data) == [EXPECTED]


def test_gzip_and_standard_input():
    for data in (DATA, gzip.compress(DATA)):
        Path("läuft 1.log").write_bytes(data)
        with open("läuft 1.log", "rb") as file:
            assert f"-:{LINE}: error" in cli("check", "-", stdin=file).stdout
        assert cli_json("check", "läuft 1.log")["logs"][0]["findings"][0]["line"] == LINE


def test_read_log_gives_text_as_it_was_written():
    Path("run.log").write_bytes(b"noise\n:::MLLOG {broken\n" + DATA.replace(b"\\u00fc", "ü".encode()))
    records = list(mlptools.read_log("run.log"))
    assert [(each.key, each.value, each.line) for each in records] == [
        (each["key"], each["value"], line) for line, each in enumerate(WRONG, 3)
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (DATA.decode().encode("utf-16"), "UTF-16"),
        (DATA.decode().encode("utf-16-be"), "UTF-16"),
        (DATA.decode().encode("utf-32"), "UTF-32"),
        (lzma.compress(DATA), "xz"),
        (random.Random(0).randbytes(100_000), "binary"),
        (b"just text\n", "no MLLOG records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_without_records_fails_with_its_cause(data, cause):
    ((_, rule, _, message),) = findings(data)
    assert rule == "no-records" and cause in message


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gzip.compress(DATA)[:-200], "cut off"),
        (lambda: gzip.compress(DATA)[:30] + bytes(500), "damaged"),
        (lambda: b':::MLLOG {"value": ' + b"[" * 100_000 + b"\n", "nested deeper than the limit"),
        (lambda: b':::MLLOG {"value": "' + b"x" * 17 * 2**20 + b'"}\n', "longer than the limit"),
        (
            lambda: text([event("loadgen_version", "5.0", 0.1) | {"namespace": "mlperf::logging"}]).encode(),
            "MLPerf Inference",
        ),
    ],
)
def test_refusals_name_their_cause(make, cause):
    Path("run.log").write_bytes(make())
    done = cli("check", "run.log")
    assert done.returncode == 2 and cause in done.stderr


def test_brackets_in_text_are_not_nesting():
    assert checked([*llama_run(), event("config", '\\"' + "[" * 1000)]).ok


def test_decompression_is_limited(monkeypatch):
    monkeypatch.setattr(reader, "MAX_DECOMPRESSED_BYTES", 2**20)
    Path("run.log").write_bytes(gzip.compress(bytes(2**21)))
    with pytest.raises(mlptools.CheckError, match="decompresses to more than the limit"):
        mlptools.check_log("run.log")


@pytest.mark.parametrize("format", ["text", "github", "junit", "json"])
def test_control_characters_never_reach_the_terminal(format):
    nasty = "\x1b]0;x\x07\x9b2J\u202e\n::error::x\ud800"
    log = [*llama_run(opt_name=nasty, submission_platform=nasty + "PLACEHOLDER"), event("opt_" + nasty, float("nan"))]
    write(Path("a\x1b[2J.log"), log)
    write(Path("b.log"), llama_run(submission_benchmark=nasty, submission_division=nasty))
    done = cli("check", "a\x1b[2J.log", "b.log", "c\x1b.log", "--format", format)
    assert (done.stdout + done.stderr).replace("\n", "").isprintable() and "\n::error::x" not in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA caps memory only on Linux")
@pytest.mark.parametrize(
    ("piece", "repeats", "status"),
    [
        pytest.param(b"step 100 | loss 4.2 | " * 5 + b"\n", 2_000_000, 0, id="console text"),
        pytest.param(b"\r 10%|####      |", 4_000_000, 0, id="one progress bar"),
        pytest.param(b"#" * 100, 2_000_000, 0, id="one line"),
        pytest.param(text([event("eval_start")]).encode(), 500_000, 1, id="failing records"),
        matrix(b":::MLLOG {broken\n", 500_000, 1, id="broken records"),
    ],
)
@pytest.mark.slow
def test_large_logs_need_little_memory_and_give_a_short_report(piece, repeats, status):
    events = llama_run()
    with open("large.log", "wb") as file:
        file.write(text(events[:-1]).encode())
        file.writelines([piece * 1000] * (repeats // 1000))
        file.write(text(events[-1:]).encode())
    done = python(PROGRAMS / "capped_command.py", "check", "large.log")
    Path("large.log").unlink()
    assert (done.returncode, done.stderr) == (status, "") and done.stdout.count("\n") < 6
    assert not status or "499999" in done.stdout


def test_the_best_of_very_many_evaluations_is_found():
    evaluations = [
        event("eval_accuracy", 3.31 if index == 9000 else 5.0, samples_count=index) for index in range(20_000)
    ]
    events = [each for each in llama_run() if each["key"] != "eval_accuracy"]
    assert mlptools.check_log(write(Path("run.log"), events[:-1] + evaluations + events[-1:])).best_accuracy == 3.31


def test_a_long_record_is_read():
    write(Path("run.log"), [*llama_run(), event("config", "x" * 5_000_000)])
    succeeded(cli("check", "run.log"))


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA caps memory only on Linux")
@pytest.mark.slow
@pytest.mark.matrix
def test_records_ahead_of_the_benchmarks_name_need_little_memory():
    Path("run.log").write_text(
        text([event("opt_name", "sgd")]) + text([event("loss", 1.5)]) * 300_000 + text(llama_run())
    )
    output = python(PROGRAMS / "capped_command.py", "check", "run.log").stdout
    assert 'run.log:1: error: opt_name is "sgd"' in output and "FAIL run.log: llama31_8b" in output
