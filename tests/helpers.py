import contextlib
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import mlptools
from compliance import official
from compliance.make_samples import write
from mlptools.cli import main

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
TESTS = ROOT / "tests"
PROGRAMS = TESTS / "programs"
EXAMPLES = ROOT / "examples"
LOG = "mlperf_compliance.log"
MLPTOOLS = [sys.executable, "-m", "mlptools"]
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
LLAMA = ["--", sys.executable, PROGRAMS / "llama.py"]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
PATIENCE_SECONDS = int(os.environ.get("TEST_PATIENCE_SECONDS", 180))  # only against hangs; no test measures speed
_FILE_COMMANDS = {"check", "score", "table", "compare", "report", "rules", "init", "pack"}

needs_slurm = pytest.mark.skipif(
    not shutil.which("sinfo") or "SLURM_CONF" not in os.environ, reason="needs the Slurm of .ci/cluster.sh"
)
MODES = ["local", "submitit_local", pytest.param("slurm", marks=needs_slurm)]


def matrix(*values, marks=(), **options):
    """Return a further case of a parametrized test, which runs only with --matrices."""
    return pytest.param(*values, marks=[pytest.mark.matrix, *marks], **options)


def first_of(count, cases):
    """Return the cases of a test with one parameter. All but the first `count` run only with --matrices."""
    return [case if index < count else matrix(case) for index, case in enumerate(cases)]


# For tests of two ranks, as each task of a submitted job imports torch anew.
LOCAL_MODE = ["local", matrix("submitit_local"), matrix("slurm", marks=[needs_slurm])]


def run(*command, env=None, **options):
    options = {"capture_output": True, "encoding": "utf-8", "errors": "replace", "timeout": PATIENCE_SECONDS} | options
    return subprocess.run(list(map(str, command)), env=os.environ | (env or {}), **options)


def cli(*arguments, **options):
    """Run a command. One that only reads and writes files runs in this process, unless it has options of `run`."""
    is_plain = arguments and arguments[0] in _FILE_COMMANDS and not options
    done = _in_this_process(list(map(str, arguments))) if is_plain else run(*MLPTOOLS, *arguments, **options)
    assert "Traceback" not in (done.stderr or "")
    return done


def _in_this_process(arguments):
    streams = [io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2)]
    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
    for stream in streams:
        stream.seek(0)
    return subprocess.CompletedProcess(arguments, status, *(stream.read() for stream in streams))


def cli_json(*arguments):
    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    return json.loads(cli(*arguments, "--format", "json").stdout, parse_constant=refuse)


def script(source, name="script.py"):
    Path(name).write_text(textwrap.dedent(source))
    return name


def python(program, *arguments, **options):
    """Run a program, which is a Path or a few lines of source."""
    return run(sys.executable, program if isinstance(program, Path) else script(program), *arguments, **options)


def line_with(text, program):
    """Return the number of a program's first line that holds the text."""
    return Path(program).read_text().partition(text)[0].count("\n") + 1


def python_path(*folders):
    """Return PYTHONPATH with these folders first. The rest stays, as it may say where mlptools is."""
    paths = [*map(os.path.abspath, folders), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def changed_package(module, *edits):
    """Copy the package with each (old, new) text of one module replaced, and return its folder."""
    path = shutil.copytree(ROOT / "mlptools", Path("changed/mlptools").absolute()) / module
    for old, new in edits:
        assert path.read_text().count(old) == 1, old
        path.write_text(path.read_text().replace(old, new))
    return os.path.abspath("changed")


def recipe(heading):
    """Return the code in a section of CONTRIBUTING."""
    section = (ROOT / "CONTRIBUTING.md").read_text("utf-8").partition(f"## {heading}\n")[2]
    return textwrap.dedent(re.search(r"```py\n(.*?) *```", section, re.S)[1])


def succeeded(done):
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


@contextlib.contextmanager
def started(*command, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # shells ignore it in the background
    with subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def records(path=LOG):
    """Return a log's records, but for those of a Run's pace, whose number depends on the machine."""
    return [each for each in mlptools.read_log(path) if not is_of_pace(each)]


def is_of_pace(record):
    return record.key == "tracked_stats" and isinstance(record.value, dict) and "throughput" in record.value


def keys(path=LOG):
    return [record.key for record in records(path)]


def values(key, path=LOG):
    return [record.value for record in records(path) if record.key == key]


def metadata(key, name, path=LOG):
    return [record.meta(name) for record in records(path) if record.key == key]


def checked(log, ruleset="6.1.0", **options):
    """Check events or bytes, and hold the verdict against the official checker's."""
    path = Path("run.log")
    path.write_bytes(log) if isinstance(log, bytes) else write(path, log)
    result = mlptools.check_log(path, ruleset, **options)
    assert result.ok == (official.log_verdict(path, ruleset, result.usage, options.get("werror", False)) == "pass")
    assert result.ok != any(finding.severity == "error" for finding in result.findings)
    return result


def findings(log, ruleset="6.1.0", **options):
    return [(each.severity, each.rule, each.line, each.message) for each in checked(log, ruleset, **options).findings]


def index_of(events, key, occurrence=0):
    return [index for index, each in enumerate(events) if isinstance(each, dict) and each["key"] == key][occurrence]


def line_of(events, key, occurrence=0):
    return index_of(events, key, occurrence) + 1


def changed(events, key, occurrence=0, meta=None, **fields):
    index = index_of(events, key, occurrence)
    new = events[index] | fields | ({"metadata": events[index]["metadata"] | meta} if meta else {})
    return [*events[:index], new, *events[index + 1 :]]


def without(events, *unwanted):
    return [each for each in events if each["key"] not in unwanted]


def moved(events, key, after):
    events = list(events)
    event = events.pop(index_of(events, key))
    events.insert(index_of(events, after) + 1, event)
    return events
