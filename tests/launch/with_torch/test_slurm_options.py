"""Setup commands, and options of the user's own for sbatch and srun."""

import shlex
from pathlib import Path

import pytest

from mlptools import LaunchConfig, MlptoolsError
from tests.helpers import cli, needs_slurm, python, succeeded


def test_a_dry_run_shows_them_after_our_own():
    options = ["--qos", "high", "--setup", "module load a", "--setup", "cd b", "--sbatch-arg=--exclusive"]
    options += ["--srun-arg=--container-mounts=/a b:/c", "--srun-arg=-l"]
    lines = succeeded(cli("launch", "--mode", "slurm", "--dry-run", *options, "--", "train")).stdout.splitlines()
    places = [lines.index(line) for line in ("#SBATCH --qos=high", "#SBATCH --exclusive", "module load a", "cd b")]
    assert places == sorted(places)
    (srun,) = [shlex.split(line) for line in lines[places[-1] :] if line.startswith("srun")]
    assert srun[srun.index("--kill-on-bad-exit=1") + 1 :][:2] == ["--container-mounts=/a b:/c", "-l"]


@needs_slurm
def test_slurm_gets_them_as_they_were_written():
    comment = """it's "a" #1 \\n $HOME; b"""
    for_sbatch = ["--job-name=first", "-J", "last one", f"--comment={comment}", "--exclusive", "--time=7"]
    for_srun = ["--job-name=a $step's name", "--cpus-per-task", "2"]
    options = [*(f"--sbatch-arg={each}" for each in for_sbatch), *(f"--srun-arg={each}" for each in for_srun)]
    options += ["--setup", "export FIRST='a b'", "--setup", 'export SECOND="$FIRST c"']
    report = 'scontrol show job $SLURM_JOB_ID; scontrol show step $SLURM_JOB_ID.0; echo "$SECOND/$SLURM_CPUS_PER_TASK"'
    succeeded(cli("launch", "--mode", "slurm", "--name", "ours", *options, "--", "sh", "-c", f"({report}) > seen"))
    seen = Path("seen").read_text()
    assert "JobName=last one\n" in seen and f"Comment={comment}" in seen and "TimeLimit=00:07:00" in seen
    assert "NumCPUs=8" in seen and "Name=a $step's name" in seen and seen.endswith("a b c/2\n")


@needs_slurm
def test_an_option_that_slurm_does_not_know():
    done = cli("launch", "--mode", "slurm", "--sbatch-arg=--no-such-option", "--", "true")
    assert done.returncode == 1 and "not accepted" in done.stderr and "--no-such-option" in done.stderr
    done = cli("launch", "--mode", "slurm", "--folder", "job", "--srun-arg=--no-such-option", "--", "true")
    (errors,) = Path("job").glob("*/*.err")
    assert done.returncode == 1 and str(errors.parent) in done.stderr and "--no-such-option" in errors.read_text()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"setup": "module load a"}, "expected a list of strings"),
        ({"srun_args": ["--ntasks", 2]}, "expected a list of strings"),
        ({"sbatch_args": ["--comment=a\nb"]}, "line break"),
        ({"srun_args": ["exclusive"]}, "expected an option"),
    ],
)
def test_values_that_cannot_be_passed_on(fields, words):
    with pytest.raises(MlptoolsError, match=words):
        LaunchConfig(mode="slurm", **fields)


def test_a_local_run_refuses_them():
    done = cli("launch", "--srun-arg=-l", "--", "true")
    assert done.returncode == 2 and "no use for --srun-arg; add --mode slurm" in done.stderr


@needs_slurm
def test_the_shared_folder_is_listed_at_most_once_a_second():
    source = """
        import sys, time
        from mlptools.cli import main
        times = []
        sys.addaudithook(lambda event, arguments: event in ("os.listdir", "os.scandir") and "shared" in str(arguments[0]) and times.append(time.time()))
        main(["launch", "--mode", "slurm", "--folder", "shared", "--", "sleep", "3"])
        print(len(times), times[-1] - times[0])
    """
    listings, seconds = map(float, succeeded(python(source)).stdout.split()[-2:])
    assert 1 < listings <= seconds + 4  # a few belong to the job's start and end
