"""Run two commands once each with one seed, and say whether they give the same numbers."""

from mlptools.launch.work import Command
from mlptools.reproduce import causes, problems
from mlptools.reproduce.answer import Reproduction, extent, harmless_differences, limits, why_no_proof
from mlptools.reproduce.partings import compare_steps, have_same_shapes, have_same_weights
from mlptools.reproduce.record_pairs import first_differing, paired_records
from mlptools.reproduce.tries import Tries, Try
from mlptools.text import count


def compare_commands(tries: Tries, against: Command, seed: int) -> Reproduction:
    """Compare the steps and the logged results that both commands have. Their settings may differ."""
    first, second = tries.run(tries.plan.command, seed), tries.run(against, seed)
    obstacle = _why_weights_differ_in_kind(first, second)
    result = Reproduction(seed=seed, steps=0 if obstacle else min(first.traces.steps, second.traces.steps))
    result.problems = _of_either(*(list(problems.of_training(each.traces)) for each in (first, second)))
    result.notes = _of_either(*(list(limits(tries.plan, each)) for each in (first, second)))
    if result.steps and first.traces.steps != second.traces.steps:
        result.notes.append(
            f"the command took {count(first.traces.steps, 'step')}, and the other {second.traces.steps}"
        )
    comparison = compare_steps(first.traces, second.traces, result.steps)
    result.notes += harmless_differences(comparison)
    results = paired_records(first.log.results_by_progress(), second.log.results_by_progress(), True, tries.has_ranks)
    opening = f"{obstacle}, so only their logged results are compared. " if obstacle else ""

    if found := comparison.parting or first_differing(results):
        result.first_difference = found.difference()
        if result.steps and not comparison.parting:
            opening = f"The weights agree {extent(first, result.steps, 0)}. "
        if comparison.parting and have_same_weights(first.traces, second.traces, result.steps):
            result.notes.append(f"the weights themselves agree {extent(first, result.steps, 0)}")
        result.answer = f"{opening}With seed {seed}, the commands part: {found.in_words()}."
        result.causes = list(causes.of_two_commands(first, second))
    elif obstacle and not results:
        result.answer = f"{opening}They have none in common, so there is nothing to compare; log a loss in both."
    elif not obstacle and (reason := why_no_proof(first, len(results)) or why_no_proof(second, len(results))):
        result.answer = reason
    else:
        agreement = (
            extent(first, result.steps, 0) if result.steps else f"exactly in {count(len(results), 'logged result')}"
        )
        result.ok, result.answer = not result.problems, f"{opening}With seed {seed}, the commands agree {agreement}."
    return result


def _why_weights_differ_in_kind(first: Try, second: Try) -> str | None:
    ranks = [len(each.traces.trained) for each in (first, second)]
    if not all(ranks):
        return f"The probe saw {'only one' if any(ranks) else 'neither'} command take a step"
    if ranks[0] != ranks[1]:
        return f"The commands train on other ranks ({ranks[0]} and {ranks[1]})"
    if not have_same_shapes(first.traces, second.traces):
        return "The commands' optimizers hold weights of other shapes"
    return None


def _of_either(ones: list[str], others: list[str]) -> list[str]:
    """Join what is said of each command, and name the command where it is not said of both."""
    own = [each if each in others else f"in the command, {each}" for each in ones]
    return own + [f"in the other command, {each}" for each in others if each not in ones]
