"""`2>&1 | tee` is the oracle: generated jobs run both ways, and must leave the same records and text."""

import contextlib
import itertools
import json
import os
import pty
import random
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import (
    MLPTOOLS,
    PATIENCE_SECONDS,
    ROOT,
    TESTS,
    changed_package,
    first_of,
    python_path,
    records,
    run,
)

RECORDS = (ROOT / "compliance/samples/clean.log").read_text().splitlines(keepends=True)
JOB = [sys.executable, str(TESTS / "series/programs/scripted_job.py"), "../plan.json"]
TEXTS = ["step 1\n", "\n", "caf\xc3\xa9 \xff\x00\n", "\x1b[31mred\x1b[0m\r\n", "\r 1/2\r 2/2\n", "a burst\n" * 9000]
TERMINALS = ["healthy", "slow", "closed", "full", "hung up"]


def generated_job(choose):
    """Return a job's ranks and plan: a passing run's records among other text, in pieces, from several writers."""
    ranks = choose.choice([1, 1, 1, 2, 3])
    writers, is_filed = [str(rank) for rank in range(ranks)], choose.random() < 0.4
    left_to_background = choose.choice([0, 0, 5])
    steps = []
    for index, record in enumerate(RECORDS):
        is_late = index >= len(RECORDS) - left_to_background
        writer = "background" if is_late else choose.choice(writers)
        lines = [choose.choice(TEXTS)] * (choose.random() < 0.3) + [choose.choice(["", "", "3: ", "INFO:x:"]) + record]
        own = []
        for line in lines:
            cuts = [0, *sorted(choose.choices(range(len(line)), k=choose.choice([0, 0, 2]))), len(line)]
            own += [(choose.choice([1, 2]), line[start:end]) for start, end in itertools.pairwise(cuts)]
        if is_filed:
            own.insert(choose.choice([0, len(own)]), ("file", record))
        pause = 1.2 if index == len(RECORDS) - left_to_background else choose.choice([0, 0, 0, 0.003])
        for stream, text in own:
            steps.append({"writer": writer, "stream": stream, "text": text, "pause": pause})
            pause = 0
    return ranks, {"writers": writers + ["background"] * bool(left_to_background), "steps": steps}


def folder_for(name, plan):
    Path(name).mkdir()
    for writer in plan["writers"]:
        os.mkfifo(f"{name}/turn_{writer}")
    return name


def launched(command, folder, terminal):
    """Run the launcher to its end, and return its exit status and what its terminal got."""
    reading_end, writing_end = pty.openpty() if terminal == "hung up" else os.pipe()
    if terminal == "full":
        os.dup2(full := os.open("/dev/full", os.O_WRONLY), writing_end)
        os.close(full)
    command = ["setsid", "--wait", "--ctty", *command] if terminal == "hung up" else command
    with subprocess.Popen(command, cwd=folder, stdin=writing_end, stdout=writing_end, stderr=writing_end) as process:
        os.close(writing_end)
        shown = b""
        with contextlib.suppress(OSError), open(reading_end, "rb", buffering=0) as screen:
            while block := screen.read(2**14):
                shown += block
                if terminal in ("closed", "hung up") and b":::MLLOG" in shown:
                    break
                time.sleep(0.01 * (terminal == "slow"))
        return process.wait(PATIENCE_SECONDS), shown


def assert_launch_matches_tee(seed):
    choose, terminal = random.Random(seed), TERMINALS[seed % len(TERMINALS)]
    ranks, plan = generated_job(choose)
    Path("plan.json").write_text(json.dumps(plan))
    script = "".join(f"RANK={rank} {shlex.join(JOB)} & " for rank in range(ranks)) + "wait"
    tee = f"({script}) 2>&1 | tee result_0.txt > /dev/null"
    run("bash", "-c", tee, cwd=folder_for("tee", plan), env={"COMPLIANCE_FILE": "own.log"}, check=True)

    mode = ["--mode", "submitit_local"] if seed % 7 == 6 else []
    job = choose.choice([["--nproc", str(ranks), "--", *JOB], ["--own-ranks", "--", "bash", "-c", script]])
    command = [*MLPTOOLS, "launch", "--out", ".", "--ruleset", "6.1.0", *mode, *job]
    status, shown = launched(command, folder_for("ours", plan), terminal)

    ours, theirs = Path("ours/result_0.txt"), Path("tee/result_0.txt")
    assert [each.raw for each in records(ours)] == [each.raw for each in records(theirs)]
    assert ours.read_bytes() == theirs.read_bytes() and len(records(theirs)) == len(RECORDS)
    assert all(Path(f"ours/ended_{writer}").exists() for writer in plan["writers"])
    assert status == 0
    if terminal in ("healthy", "slow"):
        assert shown.count(b"a burst\n") >= theirs.read_bytes().count(b"a burst\n") - 20  # a message may part a line


# The first seven have each kind of terminal, and both modes.
@pytest.mark.parametrize("seed", first_of(7, range(int(os.environ.get("TEST_ORACLE_JOBS", 25)))))
def test_launch_leaves_what_tee_leaves(seed):
    assert_launch_matches_tee(seed)


def test_the_oracle_notices_a_launcher_that_parts_the_streams():
    edit = "writing_end if takes_stdout else None, writing_end)", "writing_end, 2)"
    os.environ.update(python_path(changed_package("launch/commands.py", edit)))
    with pytest.raises((AssertionError, FileNotFoundError)):
        assert_launch_matches_tee(0)
