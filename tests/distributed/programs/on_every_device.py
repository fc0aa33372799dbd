"""What must hold on every device, real or simulated. Each function is one rank's part of a test."""

import math
import os
import statistics
import time

import device_ranks
import pytest
import torch
import torch.distributed as dist
from device_ranks import KIND, LOCAL_SIZE, RANKS, everyones, queue_work

import mlptools
from mlptools.distributed.collectives import mean

BACKENDS = {"cpu": "gloo", "cuda": "nccl", "xpu": "xccl", "hpu": "hccl", "npu": "hccl", "xla": "xla"}
LAST = RANKS - 1


def join(**options):
    device_ranks.import_vendor()
    return mlptools.setup_dist(device="cpu" if KIND == "cpu" else None, **options)


def logged(key):
    return next(record for record in mlptools.read_log("mlperf_compliance.log") if record.key == key)


def warnings():
    from loguru import logger

    said = []
    logger.add(said.append)
    return said


def a_record_is_timed_after_every_ranks_device(rank):
    device = join()
    for number, named in enumerate(({}, {"device": device}, {"use_hpu": KIND == "hpu"})):
        end = queue_work() if rank == LAST else lambda: 0
        mlptools.ssd_print(key=f"k{number}", **named)
        assert max(everyones(end())) <= logged(f"k{number}").time_ms


def a_record_is_timed_after_the_device_without_a_group(rank):
    device_ranks.import_vendor()
    end = queue_work()
    mlptools.ssd_print(key=f"k{rank}", all_ranks=True)
    assert end() <= logged(f"k{rank}").time_ms


def a_record_is_timed_after_the_device_beside_a_gloo_group(rank):
    device_ranks.import_vendor()
    mlptools.setup_dist(device="cpu")
    end = queue_work() if rank == LAST else lambda: 0
    mlptools.ssd_print(key="k")
    assert max(everyones(end())) <= logged("k").time_ms
    assert mlptools.broadcast_seeds(rank + 5) == 5


def a_record_is_timed_after_its_value_is_read(rank):
    class Loss:
        def tolist(self):
            time.sleep(0.02)  # as a tensor waits for its device
            return time.time() * 1000

    mlptools.ssd_print(f"k{rank}", Loss(), sync=False, all_ranks=True)
    assert int(logged(f"k{rank}").value) <= logged(f"k{rank}").time_ms


def only_rank_0_logs(rank):
    mlptools.ssd_print("before_the_group", sync=False)
    join()
    mlptools.ssd_print("in_the_group")
    with mlptools.Run("llama31_8b", check="off") as run:
        run.start()
        run.log("in_the_run")
        run.accuracy(3.0, samples_count=1)
        run.stop()
    everyones(None)
    keys = [record.key for record in mlptools.read_log("mlperf_compliance.log")]
    assert len(set(keys)) == len(keys) and {"before_the_group", "in_the_group", "in_the_run", "run_stop"} <= set(keys)


def a_mean_is_exact_and_leaves_out_the_ranks_without_a_value(rank):
    join()
    for values in ([0.1 * each - 0.25 for each in range(RANKS)], [2**24 + 1 + each for each in range(RANKS)]):
        assert mean(values[rank]) == statistics.mean(values)
    assert mean(1e-7 if rank == LAST else None) == 1e-7 and math.isnan(mean(math.nan if rank == LAST else 1.0))


def a_barrier_waits_for_the_device_and_the_slowest_rank(rank):
    join()
    for options in ({}, {"timeout": 100}, {"group": dist.new_group()}):
        end = queue_work() if rank == LAST else lambda: 0
        mlptools.barrier(**options)
        now = time.time() * 1000
        assert max(everyones(end())) <= now


def each_rank_gets_its_device_and_the_variables_come_back(rank):
    before, is_bindable = dict(os.environ), KIND == "cuda" or (KIND == "xpu" and torch.__version__ >= "2.7")
    for eager in (True, False):
        device = join(eager=eager) if KIND != "hpu" else mlptools.setup_dist(eager=eager)  # which imports the bridge
        assert (
            device
            == torch.device(KIND, rank % LOCAL_SIZE if KIND in ("cuda", "xpu", "npu") else None)
            == mlptools.setup_dist()
        )
        assert dist.get_backend() == BACKENDS[KIND]
        assert dist.group.WORLD.bound_device_id == (device if eager and is_bindable else None)
        mlptools.barrier()
        mlptools.cleanup_dist()
        assert dict(os.environ) == before


def seeds_are_exact_and_a_bad_one_raises_on_every_rank(rank):
    device, modulus = join(), 2**31 if KIND == "hpu" else 2**64
    for seed in (0, 2**24 + 1, 2**31 + 5, 2**63, 2**64 - 1):
        assert mlptools.broadcast_seeds(7 if rank else seed) == seed % modulus
        assert mlptools.broadcast_seeds(7 if rank else seed, device) == seed % modulus
    assert len(set(everyones(mlptools.broadcast_seeds(None)))) == 1
    for culprit, seed in ((0, -1), (0, 2**64), (LAST, 1.5), (LAST, "7"), (0, True)):
        with pytest.raises((TypeError, ValueError), match="expected" if rank == culprit else f"rank {culprit} was"):
            mlptools.broadcast_seeds(seed if rank == culprit else 7)


def a_seed_decides_the_devices_draws(rank):
    device = join()

    def draw(seed, **options):
        mlptools.seed_everything(seed, **options)
        return torch.rand(1, device=device).item()

    assert draw(1) == draw(1) != draw(2**40)
    assert len(set(everyones(draw(1)))) == RANKS and len(set(everyones(draw(1, per_rank=False)))) == 1


def a_saved_state_carries_the_devices_generator(rank):
    device = join()
    with mlptools.Run("llama31_8b", check="off") as run:
        torch.rand(3, device=device)
        torch.save(run.state_dict(), f"state-{rank}")
        expected = torch.rand(3, device=device).tolist()
    with mlptools.Run("llama31_8b", check="off") as run:
        run.load_state_dict(torch.load(f"state-{rank}", weights_only=True))
        assert torch.rand(3, device=device).tolist() == expected


def a_run_shares_the_devices_set_up_and_not_its_training(rank):
    device = join()

    def different_draws():
        return len(set(everyones(torch.rand(1, device=device).item())))

    with mlptools.Run("llama31_8b", check="off") as run:
        run.start()
        assert different_draws() == 1
        with run.block():
            assert different_draws() == RANKS


def a_device_that_the_script_has_seeded_is_left_alone(rank):
    if KIND in ("cpu", "xla"):  # XLA's generator does not tell its seed
        return
    device = join()
    seed_device = torch.get_device_module(KIND).manual_seed_all
    seed_device(3)
    expected = torch.rand(1, device=device).item()
    with mlptools.Run("llama31_8b", check="off") as run:
        seed_device(3)
        run.start()
        with run.block():
            assert torch.rand(1, device=device).item() == expected
            assert len(set(everyones(torch.rand(1).item()))) == RANKS


def counts_on_the_device_are_exact_and_the_last_ranks_accuracy_arrives(rank):
    device = join()
    with mlptools.Run("llama31_8b", check="off") as run:
        run.start()
        count = torch.tensor(2**30, dtype=torch.int32).to(device)
        for _ in range(3):
            run.advance(count)
        count.zero_()
        run.advance(torch.tensor(1001.0).to(device))
        assert run.accuracy(torch.tensor(3.25).to(device) if rank == LAST else None)
        run.stop()
    everyones(None)
    assert (logged("eval_accuracy").value, logged("run_stop").meta("samples_count")) == (3.25, 3 * 2**30 + 1001)


def determinism_names_what_it_may_not_reach(rank):
    said, in_use = warnings(), torch.ones(1, device=join())
    mlptools.seed_everything(1, deterministic=True)
    expected = {"cpu": [], "cuda": ["too late for cuBLAS"]}.get(in_use.device.type, [f"libraries for {KIND}"])
    if in_use.is_cuda and LAST and "NCCL_ALGO" not in os.environ:
        expected.append("NCCL_ALGO=Ring and NVTE_ALLOW_NONDETERMINISTIC_ALGO=0")
    said = [line for line in said if "hash seed" not in line]
    assert rank or all(part in line for part, line in zip(expected, said, strict=True))


def tensors_are_logged_as_their_values(rank):
    device = join()
    mlptools.ssd_print("k", torch.ones(2, device=device, requires_grad=True), {"n": torch.tensor(3).to(device)})
    everyones(None)
    assert (logged("k").value, logged("k").meta("n")) == ([1.0, 1.0], 3)


def a_tensor_is_not_logged_during_graph_capture(rank):
    if KIND != "cuda":
        return
    said, loss = warnings(), torch.ones(1, device=join())
    with mlptools.Run("llama31_8b", check="off") as run:
        run.start()
        with device_ranks.graph_capture():
            loss += 1
            mlptools.ssd_print("in_value", loss)
            mlptools.ssd_print("in_metadata", 1, {"losses": [loss]}, sync=False)
            run.log("in_run", loss)
            mlptools.ssd_print("on_the_host", torch.tensor(2), sync=False)
            if rank == 0:
                with pytest.raises(mlptools.MlptoolsError, match="graph capture"):
                    run.accuracy(loss, samples_count=1)
        mlptools.ssd_print("afterwards", loss)
        run.stop()
    assert "ssd_print(key='in_value') cannot wait during CUDA graph capture" in said[0]
    if rank == 0:
        assert [line.partition(" is not logged, as a tensor")[0].split()[-1] for line in said[1:]] == [
            "in_value",
            "in_metadata",
            "in_run",
        ]
        keys = [record.key for record in mlptools.read_log("mlperf_compliance.log")]
        assert keys[-4:] == ["run_start", "on_the_host", "afterwards", "run_stop"]


def a_group_that_the_script_made_serves_too(rank):
    device_ranks.import_vendor()
    if KIND in ("cuda", "xpu", "npu"):
        torch.get_device_module(KIND).set_device((LAST - rank) % LOCAL_SIZE)
    for number, backend in enumerate((BACKENDS[KIND], f"{KIND}:{BACKENDS[KIND]}")):
        dist.init_process_group(backend, store=dist.FileStore(f"store-{number}", RANKS), rank=rank, world_size=RANKS)
        assert mlptools.broadcast_seeds(rank + 5) == 5
        end = queue_work() if rank == LAST else lambda: 0
        mlptools.ssd_print(key=f"k{number}")
        assert max(everyones(end())) <= logged(f"k{number}").time_ms
        mlptools.cleanup_dist()


device_ranks.main(globals())
