"""Run a command once with a given seed, and gather what it leaves to compare."""

from pathlib import Path
from typing import NamedTuple

from mlptools import environment
from mlptools.errors import LaunchError, MlptoolsError
from mlptools.launch.config import LaunchConfig
from mlptools.launch.job import run_command
from mlptools.launch.work import Command, Job
from mlptools.records.reader import end_of_file
from mlptools.reproduce.logged_values import LoggedValues
from mlptools.series import filed_records
from mlptools.series.runs import as_a_run
from mlptools.series.transcript import add_filed_run
from mlptools.watch import trace_files
from mlptools.watch.trace_files import Entry

OUTPUT_FILE = "output.txt"  # with all that a try prints and logs


class Plan(NamedTuple):
    """The job to try, and how."""

    command: Command
    num_proc: int
    own_ranks: bool
    steps: int | None


class Try(NamedTuple):
    """What one run of the job has left."""

    seed: int
    log: LoggedValues
    traces: dict[int, list[Entry]]  # by rank; empty unless the job is watched
    is_cut: bool  # it was ended after the steps that were asked for

    @property
    def steps(self) -> int:
        return max(
            (entry.step + 1 for each in self.traces.values() for entry in each if entry.part == "output"), default=0
        )

    @property
    def conditions(self) -> dict[str, object]:
        """What the log states, and what the first watched rank has added."""
        return self._stated("conditions") | self.log.conditions

    @property
    def problems(self) -> list[str]:
        """What `watch` has warned of."""
        return list(self._stated("problems"))

    def _stated(self, part: str) -> dict[str, object]:
        entries = [entry for entry in next(iter(self.traces.values()), []) if entry.part == part]
        return {name: value for entry in entries for name, value in entry.values.items()}


def run_try(plan: Plan, seed: int, folder: Path) -> Try:
    """Run the job with its log, output and fingerprints in a new folder. Raise MlptoolsError if it fails."""
    folder.mkdir()
    log = str(folder / OUTPUT_FILE)
    variables = {environment.TRACE: str(folder), environment.TRACE_STEPS: str(plan.steps or "")}
    if plan.own_ranks:  # these ranks should hash as they do when their launcher is used alone
        variables["PYTHONHASHSEED"] = environment.read("PYTHONHASHSEED") or "random"
    failure = None
    try:
        job = as_a_run(Job(variables, own_ranks=plan.own_ranks, is_trial=True), log, seed)
        run_command(plan.num_proc, plan.command, LaunchConfig(), job)
    except LaunchError as error:
        failure = str(error).partition("\n")[0]
    add_filed_run(log)
    filed_records.clear_up(log)
    traces = trace_files.read(folder)
    done = Try(seed, LoggedValues(log), traces, bool(traces) and trace_files.has_ended(folder, len(traces)))
    if failure and not done.is_cut:  # a launcher may take ranks that were ended early for failed ones
        if b"_before_forward" in end_of_file(log):
            failure = "fullgraph=True forbids the hooks that take fingerprints; give watch() the compiled model"
        raise MlptoolsError(f"the job failed, so there is nothing to compare: {failure}; its output is in {log}")
    return done
