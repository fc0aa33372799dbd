"""The answer of `mlptools reproduce`, and what it must say of its own limits."""

from collections.abc import Iterator

from msgspec import Struct

from mlptools.reproduce.differences import Difference
from mlptools.reproduce.partings import Comparison
from mlptools.reproduce.tries import Plan, Try
from mlptools.text import clip, count


class Reproduction(Struct, kw_only=True):
    """What was found. `seed_matters` is None if it could not be told, or was not tried."""

    ok: bool = False
    seed: int
    seed_matters: bool | None = None
    first_difference: Difference | None = None
    answer: str = ""
    problems: list[str] = []
    causes: list[str] = []
    notes: list[str] = []
    steps: int = 0
    changed_files: list[str] = []
    folder: str | None = None  # with the tries' logs, if they are kept

    @property
    def has_fault(self) -> bool:
        """Whether something is known to be wrong. An answer that is not `ok` may also just lack proof."""
        return bool(self.first_difference or self.problems) or self.seed_matters is False


def why_no_proof(done: Try, results: int) -> str | None:
    """Say why a try proves nothing though it equals another, with which it shares so many logged results."""
    if unreadable := done.traces.facts("unreadable"):
        return f"There is no proof, as the probe cannot read {clip(unreadable[0])}."
    if results:
        return None
    if done.traces.facts("captured"):
        return (
            "There is no proof: the optimizer's step is captured in a graph, whose replays the probe cannot see, "
            "and the job logged no result. Turn the capture off, or log a loss."
        )
    if not done.traces.steps:
        return f"There is nothing to compare: the job logged no result, and {_why_no_steps(done)}."
    return None


def extent(done: Try, steps: int, results: int) -> str:
    """Say what was compared, and found equal."""
    if steps:
        fewest = min(steps, *(each.steps for each in done.traces.trained.values()))
        how_many = f"{f'{fewest} to ' if fewest < steps else ''}{count(steps, 'step')}"
        return f"bit for bit over {how_many} on {count(len(done.traces.trained), 'rank')}"
    return f"its {count(results, 'logged result')} exactly"


def limits(plan: Plan, done: Try) -> Iterator[str]:
    """Yield what `watch` has warned of in a try, and what the probe has not seen there."""
    traces = done.traces
    yield from traces.facts("warning")
    if traces.facts("captured"):
        yield "the optimizer's step is captured in a graph, and the probe cannot see its replays"
    elif not traces.steps and done.log.results:
        yield f"{'--steps had no effect, and ' if plan.steps else ''}no weights were compared, as {_why_no_steps(done)}"
    elif plan.steps and traces.steps == plan.steps and "init_start" in done.log.by_key and not traces.has_run_start:
        yield "--steps did not end the tries, as the job logged init_start but no run_start"
    if traces.facts("may_be_warm_up"):
        yield "the tries were ended before any run_start; if those steps are a warm-up, log init_start ahead of them"
    ranks = done.conditions.get("ranks", plan.num_proc)
    if isinstance(ranks, int) and 0 < len(traces.trained) < ranks:
        yield f"only {len(traces.trained)} of {ranks} ranks were seen to take a step"


def harmless_differences(comparison: Comparison) -> Iterator[str]:
    """Describe the first batch, output or frozen weight that differed, and left its step's gradients as they were."""
    for each in comparison.harmless[:1]:
        yield f"{each.in_words()}, but that step's gradients and weights do not"


def _why_no_steps(done: Try) -> str:
    if done.traces.has_warm_up:
        return "all its steps came before run_start, and so were warm-up"
    if done.traces.facts("torch"):
        return "no torch.optim.Optimizer took a step"
    return "no process with the probe imported torch (a command that sets PYTHONPATH must keep $PYTHONPATH in it)"
