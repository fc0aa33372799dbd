"""What is wrong with a job that repeats, and the divisions of a model that are not."""

import pytest
import torch

from mlptools.reproduce.problems import of_training
from mlptools.reproduce.tries import Plan, Tries
from tests.helpers import first_of, free_port, matrix, script
from tests.reproduce.with_torch.answers import PROGRAMS, place, reproduce
from tests.warm import warm_python

DIVIDED = [*warm_python(), str(PROGRAMS / "divided.py")]
WORKERS = """
    import sys, torch, mlptools
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            own = torch.utils.data.get_worker_info().id if sys.argv[1] != "unshared" else 0
            return (torch.full((4,), (number + own / 2) / 9) for number in range(8))
    with mlptools.Run("toy", check="off") as run:
        run.watch(model := torch.nn.Linear(4, 1))
        optimizer, loader = torch.optim.SGD(model.parameters()), torch.utils.data.DataLoader(Stream(), 2, num_workers=2)
        run.start()
        for batch in loader:
            for _ in range(2 if sys.argv[1] == "two passes" else 1):
                model(batch / 255).sum().backward()
            optimizer.step()
"""


@pytest.fixture(autouse=True)
def meeting_place(scratch, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(free_port()))


def with_fsdp2(*values):
    lacks_events = not hasattr(torch.cpu.Stream, "record_event")
    return matrix(*values, marks=[pytest.mark.skipif(lacks_events, reason="this torch's FSDP2 cannot train on a CPU")])


def problems(scratch, *command):
    done = Tries(Plan(command, 1, True, None), scratch).run(command, 5)
    assert done.traces.steps >= 4 and not done.traces.facts("unreadable")
    return list(of_training(done.traces))


SOUND = [
    "ddp",
    "tensor_parallel",
    "twin_stages_by_hand",
    "shards_by_hand",
    "experts_that_ddp_leaves_alone",
    "experts_by_name",
    "weights_averaged_after_each_step",
    "a_warm_up_on_a_model_of_its_own",
    "uneven_batches",
    "shared_by_hand",
    "sharded_optimizer",
    "twin_stages_of_torch",
]
FSDP2 = ["fsdp2", "hsdp_of_4", "fsdp2_with_tensor_parallelism_of_4"]


@pytest.mark.parametrize("way", [*first_of(7, SOUND), *map(with_fsdp2, FSDP2)])
def test_a_sound_division_raises_no_alarm(way, scratch):
    assert problems(scratch, *DIVIDED, way) == []


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (["ddp_that_stops_sharing"], "ranks 0 and 1 began equal, and drift apart at step 2, in 0.weight [8, 8]"),
        (["never_wrapped_and_warmed_up"], "drift apart in the warm-up"),
        (["never_wrapped"], "drift apart at step 0"),
        (["one_gradient_forgotten"], "drift apart at step 0, in 2.bias [8];"),
        (["ddp", "same-data"], "ranks 0 and 1 train on the same batches (4 of 4)"),
        with_fsdp2(["fsdp2", "same-data"], "ranks 0 and 1 train on the same batches"),
        matrix(["shared_by_hand", "same-data"], "ranks 0 and 1 train on the same batches"),
        with_fsdp2(["hsdp_of_4", "noise"], "ranks 1 and 3 began equal, and drift apart at step 2, in 2.weight [4, 8];"),
        with_fsdp2(["fsdp2_with_tensor_parallelism_of_4", "same-data"], "ranks 0 and 2 train on the same batches"),
    ],
)
def test_a_problem_is_named(job, words, scratch):
    (problem,) = problems(scratch, *DIVIDED, *job)
    assert words in problem


@pytest.mark.parametrize(("kind", "number"), [("unshared", 1), ("shared", 0), ("two passes", 0)])
def test_workers_that_give_the_same_batches(kind, number, scratch):
    found = problems(scratch, *warm_python(), str(script(WORKERS)), kind)
    assert ["the 2 workers of rank 0 give the same batches" in each for each in found] == [True] * number


def test_a_problem_fails_a_job_that_repeats():
    answer = reproduce("--own-ranks", "--", *DIVIDED, "never_wrapped")
    assert not answer["ok"] and answer["seed_matters"] and answer["first_difference"] is None
    assert "drift apart" in answer["problems"][0]


@pytest.mark.parametrize("way", ["tensor_parallel", matrix("twin_stages_of_torch"), with_fsdp2("fsdp2")])
def test_a_fault_is_placed_in_one_ranks_part(way):
    assert "over 3 steps on 2 ranks" in reproduce("--own-ranks", "--steps", 3, "--", *DIVIDED, way)["answer"]
    assert place(reproduce("--own-ranks", "--", *DIVIDED, way, "noise")) == (1, 2, "gradients", "2.weight")
