"""mlptools reproduce on watched jobs, with real ranks and workers."""

import re
import sys
from pathlib import Path

import pytest

from tests.helpers import EXAMPLES, TESTS, cli, matrix, metadata, script, succeeded
from tests.reproduce.with_torch.answers import place, reproduce
from tests.warm import WARM_MLPTOOLS, warm, warm_cli, warm_python, warm_torchrun

PROGRAM = TESTS / "reproduce/programs/planted.py"
PLANTED = [*warm_python(), PROGRAM]


@pytest.mark.parametrize(
    ("cause", "ranks", "where", "likeliest"),
    [
        ("unseeded generator in a worker", 2, (1, 0, "batch", "points"), "a worker draws from"),
        ("augmentation by the clock", 1, (0, 4, "batch", "points"), "seeded from the clock"),
        ("nondeterministic operation", 2, (1, 3, "output", "score"), "deterministic=True"),
        ("unseeded labels", 2, (0, 1, "gradients", "hidden.weight"), "the labels"),
        ("order of a set", 1, (0, 0, "batch", "points"), "export PYTHONHASHSEED=0"),
        ("another number of workers", 1, (0, 1, "batch", "points"), "workers was 1, and then 2"),
        ("seed from the clock", 1, (0, 0, "weights", "hidden.weight"), "was given seed 5, but logged"),
        ("model built before the seed", 1, (0, 0, "weights", "hidden.weight"), "built before the seed"),
        matrix("changed checkpoint", 1, (0, 0, "weights", "head.bias"), "built before the seed"),
        matrix("noise from a generator of its own", 1, (0, 2, "output", "score"), "deterministic=True"),
        ("unseeded evaluation", 1, (0, None, "record", "eval_accuracy"), "the seed does not reach"),
    ],
)
def test_a_planted_cause_is_placed(cause, ranks, where, likeliest):
    job, hash_seed = ([sys.executable, PROGRAM], "random") if cause == "order of a set" else (PLANTED, "")
    answer = reproduce("--seed", 5, "--nproc", ranks, "--", *job, cause, env={"PYTHONHASHSEED": hash_seed})
    assert place(answer) == where
    assert not answer["ok"] and likeliest in answer["causes"][0]
    assert Path(answer["folder"], "try-2/output.txt").exists()


def test_a_sound_job_repeats_ends_early_and_leaves_the_real_log_alone(scratch):
    Path("real.log").write_text("of last week")
    done = succeeded(warm_cli("reproduce", "--nproc", 2, "--steps", 10, "--", *PLANTED, "none", 10**9))
    assert done.stdout.startswith("The job repeats bit for bit over 10 steps on 2 ranks, and another seed differs.\n")
    assert Path("step-0").read_text() == Path("step-1").read_text() == "10"
    assert [path.read_text() for path in Path().glob("*.log*")] == ["of last week"]
    assert not list(scratch.glob("mlptools-*"))


def test_a_job_that_starts_its_own_ranks_ends_early_too():
    answer = reproduce("--own-ranks", "--steps", 3, "--", *warm_torchrun(), PROGRAM, "none", 10**9)
    assert answer["ok"] and "over 3 steps on 2 ranks" in answer["answer"]


def test_what_watch_has_found_is_not_lost_with_the_output():
    answer = reproduce("--steps", 2, "--", *PLANTED, "sampler without the seed")
    assert answer["ok"] and "it shuffles with seed 0" in answer["notes"][0]


def test_a_job_that_ignores_its_seed_fails():
    answer = reproduce("--seed", 5, "--", *PLANTED, "constant seed")
    assert (answer["ok"], answer["seed"], answer["seed_matters"], answer["first_difference"]) == (False, 5, False, None)
    assert (
        "was given seed 5, but logged 7" in answer["causes"][0] and "logs seed 7 in every try" in answer["problems"][0]
    )


def test_a_replay_matches_its_log_and_names_what_has_changed():
    succeeded(cli("launch", "--", *PLANTED))
    assert [metadata("seed", name, "real.log") for name in ("ranks", "threads", "streams", "device")] == [
        [1],
        [1],
        ["per_replica"],
        ["cpu"],
    ]
    same = reproduce("--from", "real.log", "--steps", 4, "--", *PLANTED)
    assert (
        same["ok"]
        and same["answer"].endswith("It matches 8 results of real.log.")
        and "between" not in str(same["notes"])
    )
    other = reproduce("--from", "real.log", "--nproc", 2, "--", *PLANTED)
    assert other["first_difference"]["key"] == "tracked_stats" and other["seed"] == same["seed"]
    assert other["causes"][0] == "between the log and now, ranks was 1, and then 2"


def test_an_output_that_does_not_reach_the_weights_is_only_noted():
    answer = reproduce("--", *PLANTED, "time in the output")
    assert answer["ok"] and "output differs first at step 0, in took, but that step's" in answer["notes"][0]


def test_a_watched_model_may_be_compiled_whole():
    source = """
        import torch, mlptools
        with mlptools.Run("llama31_8b", check="off") as run:
            run.watch(model := torch.nn.Sequential(torch.nn.Linear(1, 1)))
            run.start()
            torch.compile(model, fullgraph=True, backend="eager")(torch.ones(1)).backward()
            torch.optim.SGD(model.parameters()).step()
    """
    assert reproduce("--", *warm_python(), script(source))["ok"]


@pytest.mark.parametrize("converting", ["torch.jit.script(model)", matrix("torch.jit.trace(model, torch.ones(1))")])
def test_a_watched_model_may_be_torchscript(converting):
    source = f"""
        import torch, mlptools
        with mlptools.Run("llama31_8b", check="off") as run:
            run.watch([model := torch.nn.Linear(1, 1), torch.jit.script(torch.nn.Linear(1, 1))])
            run.start()
            model(torch.ones(1)).backward()
            torch.optim.SGD(model.parameters()).step()
            {converting}
    """
    assert reproduce("--", *warm_python(), script(source))["ok"]


def test_a_model_that_a_try_has_pickled_leaves_no_trace_later():
    source = """
        import torch, mlptools
        with mlptools.Run("llama31_8b", check="off") as run:
            run.watch(model := torch.nn.Linear(1, 1))
            torch.save(model, "model.pt")
    """
    assert reproduce("--", *warm_python(), script(source), status=2)["changed_files"] == ["model.pt"]
    succeeded(warm("import torch; torch.load('model.pt', weights_only=False)(torch.ones(1))"))
    assert not list(Path().glob("*.trace"))


def test_a_watched_model_that_is_updated_by_hand_is_no_proof_but_shows_a_difference():
    source = """
        import random, sys, torch, mlptools
        with mlptools.Run("llama31_8b", check="off") as run:
            run.watch(model := torch.nn.Linear(1, 1).eval())
            model(torch.ones(1) + random.SystemRandom().random())  # a warm-up
            run.start()
            model(torch.ones(1) + random.SystemRandom().random() * len(sys.argv[1:])).backward()
            model.weight.data -= model.weight.grad
    """
    job = [*warm_python(), script(source)]
    assert "no torch.optim.Optimizer took a step" in reproduce("--", *job, status=2)["answer"]
    assert place(reproduce("--", *job, "noise")) == (0, 0, "batch", "0")


@pytest.mark.matrix
def test_the_demo_passes():
    assert reproduce("--steps", 40, "--", *WARM_MLPTOOLS, "demo")["answer"].startswith(
        "The job repeats bit for bit over 40 steps on 2 ranks"
    )


@pytest.mark.parametrize("framework", ["lightning", matrix("transformers")])
@pytest.mark.parametrize("own_ranks", [False, matrix(True)])
def test_a_callback_is_enough(framework, own_ranks):
    pytest.importorskip(framework, reason=f"needs {framework}")
    start = ["--own-ranks", "--", sys.executable] if own_ranks else ["--nproc", 2, "--", *warm_python(framework)]
    answer = reproduce("--steps", 3, *start, EXAMPLES / f"{framework}_callback.py")
    assert (
        answer["ok"]
        and answer["steps"] == 3
        and all(re.match("the tries|in the working", each) for each in answer["notes"])
    )
