"""Which GPU each rank uses, on real processes and a stand-in for the GPUs. Real ones are in test_cuda.py."""

import json
import sys

import pytest

from tests.helpers import PROGRAMS, ROOT, python, run, succeeded

STAND_IN = {"PYTHONPATH": f"{ROOT}:{ROOT}/tests/stand_in"}
IN_ORDER, REVERSED = [0, 1, 2, 3], [3, 2, 1, 0]


@pytest.mark.parametrize(("kind", "launcher"), [("cuda", "torchrun"), ("cuda", "spawn"), ("xpu", "spawn")])
def test_each_rank_keeps_the_gpu_that_it_chose(kind, launcher):
    done = succeeded(run(sys.executable, PROGRAMS / "gpu_choices.py", kind, launcher, env=STAND_IN))
    ranks = json.loads(done.stdout.splitlines()[-1])

    def seen(situation, fact):
        return [rank[situation][fact] for rank in ranks]

    def named(indices):
        return [f"{kind}:{index}" for index in indices]

    for choice in ("nothing", "only asked", "in order", "reversed", "tensors only"):
        own = REVERSED if choice == "reversed" else IN_ORDER
        assert seen(f"setup_dist, {choice}", "current") == own, choice
        assert seen(f"setup_dist, {choice}", "returned") == named(own), choice
        for situation in (f"setup_dist, {choice}", f"own group, {choice}"):
            assert seen(situation, "tensor") == named(own), situation
            assert seen(situation, "opened") == [[index] for index in own], situation
            assert seen(situation, "barrier") == [None] * 4, situation
        kept = [0] * 4 if choice == "only asked" else own
        assert seen(f"kept group, {choice}", "current") == kept, choice
        assert seen(f"kept group, {choice}", "returned") == named(kept), choice
    assert f"local rank 1 stays on {kind}:0" in done.stderr

    assert seen("bound", "tensor") == seen("bound", "returned") == seen("named", "tensor") == named(REVERSED)
    assert seen("bound", "waited") == seen("named", "barrier") == [[index] for index in REVERSED]
    assert seen("bound", "barrier") == seen("gloo", "barrier") == [None] * 4
    assert seen("gloo", "tensor") == ["cpu"] * 4


def test_a_machine_without_a_gpu_gets_the_cpu():
    source = "import mlptools; print(mlptools.setup_dist())"
    assert succeeded(python(source, env={"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""})).stdout == "cpu\n"


def test_a_local_rank_beyond_the_visible_gpus():
    source = """
        import os, mlptools
        from gpus import Gpus
        from mlptools.distributed.accelerator import named_device
        from mlptools.distributed.placement import Placement

        def bind(count, device="cuda", chosen=None):
            gpus = Gpus("cuda", count)
            if chosen is not None:
                gpus.set_device(chosen)
            try:
                named_device(device).bind(Placement(3, 4, 3, 4))
                print(gpus.current)
            except mlptools.DistError as error:
                print(str(error).partition(";")[0])

        bind(8), bind(1), bind(2), bind(2, "cuda:2")
        os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "True"
        bind(1), bind(1, chosen=0)
    """
    assert succeeded(python(source, env=STAND_IN)).stdout.splitlines() == [
        "3",
        "0",
        "local rank 3 has no GPU: torch sees 2",
        "there is no cuda:2: torch sees 2 GPUs",
        "local rank 3 has no GPU: torch sees 1",
        "0",
    ]
