"""Each function is one rank's part in a test of groups, barriers and seeds."""

import os
import random
import time

import numpy
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from mlptools import (
    barrier,
    cleanup_dist,
    get_local_rank,
    get_local_size,
    get_rank,
    get_world_size,
    read_log,
    seed_everything,
    seed_worker,
    setup_dist,
    ssd_print,
)
from tests.programs import llama


def log_after_arriving_one_by_one():
    assert get_rank() == int(os.environ["RANK"])
    device = setup_dist()
    time.sleep(get_rank())
    arrived = int(time.time() * 1000)
    value = torch.tensor([0.5], requires_grad=True)
    ssd_print(device=device, use_hpu=False, key="k", value=value, metadata={"n": torch.tensor(3)})
    ssd_print(key="init_start", all_ranks=True, value=torch.tensor(1, dtype=torch.bfloat16))
    cleanup_dist()
    setup_dist()
    barrier()
    return arrived


def draw_in_workers():
    class Draws(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            barrier()  # must not touch the parent's group
            return torch.tensor([random.random(), numpy.random.rand(), torch.rand(1).item()], dtype=torch.float64)

    def two_epochs():
        seed_everything(3)
        loader = DataLoader(Draws(), num_workers=2, worker_init_fn=seed_worker, multiprocessing_context="fork")
        return [number for _ in range(2) for batch in loader for number in batch.flatten().tolist()]

    setup_dist()
    ssd_print(key="before")
    first = two_epochs()
    assert first == two_epochs()
    ssd_print(key="after")
    return first


def lose_rank_2_before_a_timed_barrier():
    dist.init_process_group("cpu:gloo")
    pair = dist.new_group([0, 1])
    barrier(timeout=100)
    barrier(group=pair, timeout=100)
    if get_rank() == 2:
        os._exit(0)
    barrier(timeout=2)


def join_by_arguments(port):
    setup_dist(int(os.environ.pop("RANK")), 2, port)
    barrier()  # gloo fails on a rank that is still connecting when another one exits
    assert os.environ["MASTER_PORT"] == port
    os.environ["RANK"] = "7"
    return get_rank(), get_world_size(), get_local_rank(), get_local_size()


def run_with_a_slow_rank():
    setup_dist()
    with llama.new_run() as run:
        time.sleep(get_rank())
        ready = int(time.time() * 1000)
        run.start()
        seen_start = any(record.key == "run_start" for record in read_log("mlperf_compliance.log"))
        llama.train(run)
        time.sleep(get_rank())
        done = int(time.time() * 1000)
        run.stop()
    return ready, seen_start, done, run.seed


def start_a_doomed_run():
    setup_dist()
    with llama.new_run({"opt_name": "sgd"}) as run:
        run.start()


def log_a_doomed_start(late_rank):
    setup_dist()
    ssd_print("submission_benchmark", "llama31_8b")
    time.sleep(2 * (get_rank() == late_rank))
    ssd_print("run_start")


def fail_while_rank_1_sleeps():
    setup_dist()
    with llama.new_run() as run:
        run.start()
        time.sleep(1000 * get_rank())
        raise ZeroDivisionError


def join_twice_with_a_slow_rank_0():
    for _ in range(2):
        setup_dist(timeout=60)
        barrier()
        time.sleep(1 - get_rank())
        cleanup_dist()
