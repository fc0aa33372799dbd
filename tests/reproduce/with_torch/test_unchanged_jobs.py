"""mlptools reproduce on jobs that use nothing of mlptools but the seed."""

import os
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import torch

from tests.helpers import first_of, matrix, run, script
from tests.reproduce.with_torch.answers import PROGRAMS, line, place, reproduce, unchanged
from tests.simulated import machine
from tests.warm import warm_python

NOISY_GRADIENT = "if step == 3: model[2].weight.grad += noise()"
WARM_UP = """
log('init_start'); points, saved = torch.full((8, 4), noise()), [each.clone() for each in model.parameters()]
for step in range(-9, 0): closure(); optimizer.step()
optimizer.state.clear()
if not KEEPS: [each.data.copy_(first) for each, first in zip(model.parameters(), saved)]
log('run_start')
"""
PRINTED = """log = lambda key: print(':::MLLOG {"time_ms": 1, "event_type": "INTERVAL_START", "key": "%s", "value": null, "metadata": {}}' % key)"""
WRAPPER = """
class Wrapper(torch.optim.SGD):
    def step(self): torch.optim.SGD(self.param_groups[0]['params']).step(); super().step()
optimizer = Wrapper(model.parameters(), lr=0.1)
"""
SOUND = {
    "two optimizers": {"optimizer": "optimizer, other = (torch.optim.Adam(model[n].parameters()) for n in (0, 2))", "step": "other.zero_grad(); closure(); optimizer.step(); other.step()"},
    "closure": {"step": "optimizer.step(closure)"},
    "optimizers inside another": {"optimizer": WRAPPER},
    "sparse gradients": {"model": "model[0] = nn.EmbeddingBag(9, 16, sparse=True)", "batch": "points = torch.randint(9, (8, 2))"},
    "a step that fails": {"step": "try: optimizer.step(lambda: 1 / 0)\nexcept ZeroDivisionError: closure(); optimizer.step()"},
    "a new optimizer each time": {"batch": "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)"},
    "LBFGS": {"optimizer": "optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)", "step": "optimizer.step(closure=closure)"},
    "lazy modules": {"model": "model[0] = nn.LazyLinear(16)", "step": "optimizer.step(closure)"},
    "a scripted model": {"model": "model.extra = torch.jit.script(nn.Identity())"},
    "bfloat16": {"model": "model.bfloat16()", "batch": "points = points.bfloat16()"},
    "a compiled step": {"ready": "update = torch.compile(lambda: optimizer.step(), backend='eager')", "step": "closure(); update()"},
}  # fmt: skip


@pytest.mark.parametrize(
    ("pieces", "where", "words"),
    [
        ({"model": "model[2].bias.data += noise()"}, (0, "weights", "2.bias"), "from the start, in 2.bias [1]"),
        ({"model": "model[0].requires_grad_(False).bias.data += noise()", "optimizer": "optimizer = torch.optim.SGD(model[2].parameters())"}, (0, "weights", "0.bias"), "from the start"),
        ({"batch": "if step == 4: points += noise()"}, (4, "gradients", "0.weight"), "(likewise 3 others)"),
        ({"backward": NOISY_GRADIENT}, (3, "gradients", "2.weight"), "gradients differ first at step 3, in 2.weight [1, 16]"),
        ({"batch": "if step == 5: optimizer.param_groups[0]['lr'] = noise()"}, (5, "weights", "0.weight"), "after its update"),
        ({"update": "if step == 1: model[0].bias.data += noise()"}, (2, "weights", "0.bias"), "before step 2"),
        ({"start": "steps += os.path.exists('tried'); open('tried', 'w')"}, (6, "weights", None), "only one try has taken step 6"),
    ],
)  # fmt: skip
def test_a_fault_is_placed(pieces, where, words):
    answer = reproduce("--", *unchanged(**pieces))
    assert (
        place(answer) == (0, *where) and answer["first_difference"]["tensor"] == where[2] and words in answer["answer"]
    )
    assert "NCCL" not in str(answer["causes"])


def test_a_weight_is_named_by_its_model_and_not_by_a_list_that_holds_it_too():
    pieces = {"ready": "flat = nn.ParameterList(model.parameters())", "backward": NOISY_GRADIENT}
    assert place(reproduce("--", *unchanged(**pieces)))[3] == "2.weight"


def test_a_weight_of_no_model_is_given_by_number_and_shape():
    loose = "optimizer.add_param_group({'params': [loose := torch.ones(3, 2, requires_grad=True)]})"
    answer = reproduce("--", *unchanged(ready=loose, forward="loss = loss + loose.sum() * noise()"))
    assert answer["first_difference"]["tensor"] == "tensor 4 [3, 2]"


@pytest.mark.parametrize("kind", first_of(4, list(SOUND)))
def test_each_kind_of_step_counts_once_and_shows_its_gradients(kind):
    answer = reproduce("--steps", 5, "--", *unchanged(start="steps = None", **SOUND[kind]))
    assert answer["answer"] == "The job repeats bit for bit over 5 steps on 1 rank, and another seed differs."
    assert place(reproduce("--", *unchanged(backward=NOISY_GRADIENT, **SOUND[kind]))) == (0, 3, "gradients", "2.weight")


@pytest.mark.parametrize("logging", ["log = mllog().start", PRINTED], ids=["mllog", "print"])
def test_steps_before_run_start_are_warm_up(logging):
    def answer(keeps, **pieces):
        return reproduce("--steps", 4, "--", *unchanged(start=f"KEEPS = {keeps}; {logging}", ready=WARM_UP, **pieces))

    assert answer(False)["answer"].startswith("The job repeats bit for bit over 4 steps")
    assert place(answer(False, backward=NOISY_GRADIENT)) == (0, 3, "gradients", "2.weight")
    assert place(answer(True)) == (0, 0, "weights", "0.weight")


def test_a_step_inside_another_s_closure_is_read_too():
    ready = "head = nn.Linear(1, 1); inner = torch.optim.SGD(head.parameters())"
    forward = "head(torch.ones(1) * (noise() if step == 2 else 1)).backward(); inner.step()"
    answer = reproduce("--", *unchanged(ready=ready, forward=forward, step="optimizer.step(closure)"))
    assert place(answer) == (0, 2, "gradients", "weight") and answer["steps"] == 6


def test_an_earlier_process_of_a_script_is_part_of_the_warm_up():
    main = unchanged(start="KEEPS = False; log = mllog().start", ready=WARM_UP, backward=NOISY_GRADIENT)
    both = f"{line(unchanged(start='steps = 4', batch='points += noise()'))} && {line(main)}"
    assert place(reproduce("--steps", 4, "--", "bash", "-c", both)) == (0, 3, "gradients", "2.weight")


def test_steps_that_may_be_a_warm_up_are_said_to():
    assert "ended before any run_start" in reproduce("--steps", 2, "--", *unchanged(start="mllog()"))["notes"][0]


def test_children_without_a_group_are_ranks_and_their_waiting_parent_is_stopped():
    source = """
        import itertools, os, random, torch
        def train(rank):
            torch.manual_seed(int(os.environ["MLPTOOLS_SEED"]))
            optimizer = torch.optim.SGD((model := torch.nn.Linear(1, 1)).parameters())
            for step in itertools.count():
                model(torch.ones(1) + ((rank, step) == (1, 1)) * random.SystemRandom().random()).backward()
                optimizer.step()
        results = torch.multiprocessing.SimpleQueue()
        torch.multiprocessing.start_processes(train, (), 2, start_method="fork")
        results.get()
    """
    answer = reproduce("--own-ranks", "--steps", 3, "--", *warm_python(), script(source))
    assert place(answer) == (1, 1, "gradients", "weight")


def test_a_warm_up_may_use_another_model():
    ready = "torch.optim.SGD(nn.Linear(1, 1).parameters()).step(); mllog().start('run_start')"
    assert place(reproduce("--", *unchanged(ready=ready, backward=NOISY_GRADIENT))) == (0, 3, "gradients", "2.weight")


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ({"step": "closure()"}, "no torch.optim.Optimizer took a step"),
        ({"end": "mllog().start('run_start')"}, "all its steps came before run_start"),
        ({"model": "model.hidden = nn.Parameter(torch.ones(2, device='meta'))", "update": "mllog().event('loss', loss.item())"}, "cannot read hidden: a Parameter on meta"),
    ],
)  # fmt: skip
def test_what_was_not_compared_is_no_proof(pieces, words):
    answer = reproduce("--", *unchanged(**pieces), status=2)
    assert words in answer["answer"] and answer["seed_matters"] is None


def test_a_command_that_drops_the_probe_is_told_so():
    answer = reproduce("--", "env", "PYTHONPATH=.", *unchanged(), status=2)
    assert "must keep $PYTHONPATH" in answer["answer"]
    assert reproduce("--", "env", "PYTHONPATH=.", *unchanged(start="from mlptools import Run"))["steps"] == 6


def test_a_job_in_a_python_without_mlptools_keeps_the_order_of_its_imports():
    venv.create("bare")
    packages = next(Path("bare").glob("lib/*/site-packages"))
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.startswith(("__editable__", "mlp", "msgspec", "loguru", "numpy")):
            (packages / each.name).symlink_to(each)
    for each in Path(sys.prefix).glob("lib/*.so*"):  # where conda keeps torch's libraries
        Path("bare/lib", each.name).symlink_to(each)
    python = [os.path.abspath("bare/bin/python")]
    assert run(*python, "-c", "import mlptools").returncode == 1
    early = "import importlib.util, sys; importlib.util.find_spec('torch'); assert 'torch' not in sys.modules"
    answer = reproduce(
        "--against",
        line(unchanged()),
        "--",
        "bash",
        "-c",
        line([*python, "-c", early]) + " && " + line(unchanged(python)),
    )
    assert "agree bit for bit over 6 steps" in answer["answer"]


@pytest.mark.parametrize("framework", ["lightning", "transformers", "accelerate"])
@pytest.mark.parametrize("ranks", [matrix(1), 2])
def test_a_framework_needs_no_callback(framework, ranks):
    pytest.importorskip(framework, reason=f"needs {framework}")
    job = [*warm_python(framework.replace("accelerate", "transformers")), PROGRAMS / "framework_jobs.py", framework]
    options = ["--nproc", ranks, "--steps", 4, "--", *job]
    assert reproduce(*options)["answer"].startswith(f"The job repeats bit for bit over 4 steps on {ranks} rank")
    answer = reproduce(*options, "noise")
    assert place(answer) == (0, 2, "gradients", "lm_head.weight") and ("NCCL_ALGO=Ring" in str(answer["causes"])) == (
        ranks > 1
    )


@pytest.mark.parametrize("kind", first_of(1, ["cuda", "xpu", "npu"]))
def test_a_fault_is_placed_on_a_simulated_device(kind):
    job = unchanged([sys.executable], start=f"device = {kind!r}", backward=NOISY_GRADIENT)
    assert place(reproduce("--", *job, env=machine(kind))) == (0, 3, "gradients", "2.weight")


def test_a_captured_step_is_left_alone_and_is_no_proof():
    capture = "import builds; builds.is_capturing = step == 2; steps = 3"
    job = unchanged([sys.executable], start="device, steps = 'cuda', 3; torch.cuda.init()", batch=capture)
    answer = reproduce("--", *job, env=machine("cuda"), status=2)
    assert "captured in a graph" in answer["answer"] and answer["steps"] == 2


@pytest.mark.cuda
def test_a_fault_is_placed_on_a_real_gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    job = unchanged([sys.executable], start="device = 'cuda'", backward=NOISY_GRADIENT)
    done = run(sys.executable, "-m", "mlptools", "reproduce", "--", *job)
    assert "gradients differ first at step 3, in 2.weight" in done.stdout, done.stderr
