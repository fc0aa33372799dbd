"""Each function is one rank's part in a job whose ranks make different calls."""

import time

import torch
import torch.distributed as dist

from mlptools import Run, barrier, get_rank, seed_everything, setup_dist, ssd_print
from tests.programs import llama


def call_on_rank_0_alone(call):
    setup_dist()
    time.sleep(1000 * get_rank())
    if call == "Run()":
        Run("a").__enter__()
    else:
        ssd_print(key="seed")  # alone


def meet_ssd_print_with_plain_barriers(at_run_start_too):
    setup_dist()
    rank, names = get_rank(), {"benchmark": "llama31_8b", "division": "closed", "org": "o", "platform": "p"}
    settings = {f"submission_{name}": value for name, value in names.items()} | llama.LLAMA_SETTINGS
    for number, (key, value) in enumerate((settings | {"cache_clear": True, "seed": 1, "init_start": None}).items()):
        ssd_print(key, value) if rank == 0 or number % 2 else dist.barrier()
    ssd_print(f"own_{rank}", all_ranks=True)
    ssd_print("init_stop")
    barrier() if rank == 2 and at_run_start_too else ssd_print("run_start")

    dist.distributed_c10d._get_default_store = None  # nothing on the clock may need it
    before = dist.group.WORLD._get_sequence_number_for_group()
    ssd_print("block_start")
    assert dist.group.WORLD._get_sequence_number_for_group() == before + 1


def log_a_draw_on_every_rank():
    setup_dist()
    torch.manual_seed(get_rank())
    ssd_print("init_start", all_ranks=True)
    with llama.new_run(log_file="own.log", per_rank=False):
        ssd_print("draw", torch.rand(1), all_ranks=True)


def seed_again_in_three_ways():
    for reseed in (lambda: torch.manual_seed(42), lambda: torch.manual_seed(5), lambda: seed_everything(5, stream=3)):
        with Run("llama31_8b", seed=5, check="off") as run:
            reseed()
            run.start()
            run.stop()
