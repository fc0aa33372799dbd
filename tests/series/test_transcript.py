"""The result file of a launched run: the whole output, with each record once and whole."""

import json
import os
import random
from pathlib import Path

import pytest

from mlptools.environment import records_file
from mlptools.launch.tee_process import RESTART_LINE
from mlptools.series.split_output import OutputSplitter
from mlptools.series.transcript import Transcript, add_filed_run


def record(key, time_ms=1_700_000_000_000, value=1):
    fields = {"namespace": "", "time_ms": time_ms, "event_type": "POINT_IN_TIME", "key": key, "value": value}
    return f":::MLLOG {json.dumps(fields | {'metadata': {}})}"


A, B, C = (record(key, 1_700_000_000_000 + index) for index, key in enumerate("abc"))
NAN, QUOTING, START = record("loss", value=float("nan")), record("note", value=A), record("run_start")
FLUSH, INIT = record("cache_clear"), record("init_start")
SECRET, REDACTED = (record("data", value=f"/home/{name}/c4") for name in ("alice", "XXX"))
ADDRESS = record("a", 1_700_000_000_005, "10.20.30.40")
HIDDEN = ADDRESS.replace('"10.20.30.40"', "<hidden>")
LONG = record("long", value="x" * 2500)
STDERR = 'File "train.py"'
BAR = "\r 50%|██  | 1/2"


def transcribed(*steps):
    """Each step is printed text, or what happens to COMPLIANCE_FILE with the text that it then gets."""
    transcript = Transcript("log")
    for step in steps:
        what, text = ("printed", step) if isinstance(step, str) else step
        if what == "printed":
            transcript.add(text.encode())
        else:
            if what in ("moved", "requeued"):
                os.rename(records_file("log"), f"{records_file('log')}.{int(what == 'moved')}")
            with open(records_file("log"), "a" if what == "file" else "w") as file:
                file.write(text)
        transcript.catch_up()
    transcript.close()
    add_filed_run("log")
    assert not list(Path().glob(".*"))
    return Path("log").read_bytes().decode().split("\n")[:-1]


CASES = {
    "file first": ([("file", f"{A}\n"), f"{A}\n"], [A]),
    "stdout first, with a label": ([f" 3: {A}\n", ("file", f"{A}\n")], [f" 3: {A}"]),
    "all three ways": ([("file", f"{A}\n"), f"{A}\n", f"INFO:mllog_default:{A}\n"], [A]),
    "only behind a logger's prefix": ([f"12:00 INFO {A}\n"], [f"12:00 INFO {A}"]),
    "really logged twice": ([("file", f"{A}\n{A}\n"), f"{A}\n{A}\n"], [A, A]),
    "logged by two ranks": ([f"0: {A}\n", f"1: {A}\n", ("file", f"{A}\n{A}\n")], [f"0: {A}", f"1: {A}"]),
    "one that was not printed": ([("file", f"{A}\n{B}\n{C}\n"), f"{A}\n{C}\n"], [A, C]),
    "a silenced warm-up": ([("file", f"{A}\n{B}\n{START}\n"), f"{START}\n"], [START]),
    "a run that is only filed": (
        [f"{FLUSH}\n", ("file", f"{FLUSH}\n{A}\n{START}\n"), "bye\n"],
        [FLUSH, "bye", A, START],
    ),
    "redacted": ([("file", f"{SECRET}\n"), f"{REDACTED}\n"], [REDACTED]),
    "damaged by its redaction": ([("file", f"{SECRET}\n"), f"{REDACTED[:-18]}\n"], [REDACTED[:-18]]),
    "a number redacted": ([f"{A}\n", ("file", f"{ADDRESS}\n"), f"{HIDDEN}\n"], [A, HIDDEN]),
    "a warm-up, and then a run that dies early": ([("file", f"{A}\n{START}\n"), f"{C}\n"], [C]),
    "redacted and torn": (
        [("file", f"{SECRET}\n"), f"{REDACTED[:60]}oops\n{REDACTED[60:]}\n"],
        [f"{REDACTED[:60]}oops", REDACTED[60:]],
    ),
    "torn before its copy is filed": (
        [f"{A[:60]}oops\n", f"{A[60:]}\n", ("file", f"{A}\n")],
        [f"(torn copy of a record) {A[9:60]}oops", A, A[60:]],
    ),
    "torn after a silenced warm-up": (
        [("file", f"{record('a', 5)}\n{A}\n"), f"{A[:20]}oops\n{A[20:]}\n"],
        [f"(torn copy of a record) {A[9:20]}oops", A, A[20:]],
    ),
    "cut short, with nothing new in its rest": (
        [("file", f"{A}\n{B}\n"), f"{A}\n{B[:-20]}\n"],
        [A, f"(torn copy of a record) {B[9:-20]}".rstrip(), B],
    ),
    "ended by carriage returns": ([f"{A}\r{B}\r3: {C}\r"], [A, B, f"3: {C}"]),
    "torn in the file by a full disk": (
        [f"{A}\n", ("file", f"{A}\n{B[:40]}{C}\n"), f"{B}\n{C}\n"],
        [A, B, C],
    ),
    "a bar on both sides": ([f"{BAR}{A}{BAR}\n"], [BAR, A, BAR]),
    "two on a line": ([f"{NAN}{B}\n"], [NAN, B]),
    "a token in a value": ([f"{QUOTING}\n"], [QUOTING]),
    "no last newline": (["bye\n", A], ["bye", A]),
    "cut by srun": ([f"0: {A[:50]}\n1: hi\n", f"0: {A[50:]}\n"], ["1: hi", f"0: {A}"]),
    "cut by srun after a bar": ([f"0: {BAR}{A[:50]}\n0: {A[50:]}\n"], [f"0: {BAR}", f"0: {A}"]),
    "cut by srun in the token": ([f"0: {A[:5]}\n0: {A[5:]}\n"], ["0: :::ML", f"0: {A}"]),
    "cut by srun around stderr": (
        [f"0: {LONG[:1024]}\n0: {STDERR}\n0: {LONG[1024:2048]}\n0: {BAR}\n0: {LONG[2048:]}\n"],
        [f"0: {STDERR}", f"0: {BAR}", f"0: {LONG}"],
    ),
    "cut around what may be a piece": (
        [f"0: {A[:13]}\n0: oops\n0: {A[13:]}\n"],
        [f"0: {A[:13]}", "0: oops", f"0: {A[13:]}"],
    ),
    "damaged for good": ([f"0: {A[:50]}\n0: hi\n0: {B}\n"], [f"0: {A[:50].rstrip()}", "0: hi", f"0: {B}"]),
    "torn, but whole in the file": (
        [("file", f"{A}\n"), f"{A[:40]}{BAR}{A[40:]}\n"],
        [f"(torn copy of a record) {A[9:40]}{BAR}{A[40:]}", A],
    ),
    "moved to a new file": ([("file", f"{A}\n"), ("moved", f"{A}\n{B}\n")], [A, B]),
    "a restart that is only quoted": ([f"{A}\n{RESTART_LINE.decode()}"], [A, RESTART_LINE.decode().strip()]),
    "text by the file alone": ([("file", f"hi\n{A}\n")], ["hi", A]),
    "the file is tee's": ([("file", f"hi\n{A}\n"), f"hi\n{A}\n"], ["hi", A]),
}


@pytest.mark.parametrize(("steps", "lines"), CASES.values(), ids=CASES)
def test_each_record_is_there_once_and_whole(steps, lines):
    assert transcribed(*steps) == lines


def test_it_does_not_matter_where_blocks_end():
    generator = random.Random(0)
    lines = [generator.choice([record("x", index), "text", "", BAR * 6000]) for index in range(100)]
    text = "".join(f"{line}\n" for line in lines)
    cuts = [0, *sorted(generator.sample(range(len(text)), 500)), len(text)]
    assert transcribed(*(text[cuts[index] : cuts[index + 1]] for index in range(501))) == lines


def test_a_restarted_job_gets_a_new_result_file():
    filed = ("file", f"{START}\n{B}\n"), ("moved", f"{B}\n{INIT}\n{C}\n")
    lines = transcribed(*filed, f"{START}\nlate\n{B}\n", f"{INIT}\n{C}\n")
    assert lines == [B, INIT, C] and Path("log.1").read_text().startswith(f"{START}\nlate\n")


def test_a_requeued_job_gets_a_new_result_file_even_if_its_new_records_are_filed_first():
    first = [("file", f"{START}\n"), f"{START}\nbye"]
    lines = transcribed(*first, ("requeued", f"{START}\n{B}\n"), f"\n{RESTART_LINE.decode()}hi\n{START}\n{B}\n")
    assert lines == ["hi", START, B] and Path("log.1").read_text().startswith(f"{START}\nbye\n")


def test_records_that_nothing_copied_are_added_once():
    Path("log").write_text(f"0: {FLUSH}\nhalf a li")
    Path(records_file("log")).write_text(f"{FLUSH}\n{B}\n")
    for _ in range(2):
        add_filed_run("log")
        assert Path("log").read_text() == f"0: {FLUSH}\nhalf a li\n{B}\n"


@pytest.mark.parametrize("between", ["\r", " ", ""])
def test_records_without_newlines_are_not_held_back(between):
    lines = [record("x", index) for index in range(5000)]
    parts = list(OutputSplitter().feed(between.join(lines).encode()))
    assert [f":::MLLOG {part.body.decode()}" for part in parts] == lines[:-1]
