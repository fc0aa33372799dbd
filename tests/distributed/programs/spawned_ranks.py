"""Has torch start two ranks of the function that the second argument names, by the start method in the first."""

import sys

import torch
import torch.distributed as dist

from mlptools import Run, cleanup_dist, get_world_size, setup_dist, ssd_print


def with_ranks_passed_by_hand(rank):
    setup_dist(rank, 2, device="cpu")
    cleanup_dist()
    ssd_print(key="after", value=get_world_size())


def with_a_group_of_its_own(rank, ending):
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    with Run("llama31_8b", check="off") as run:
        run.start()
        run.accuracy(3.0, samples_count=1)
        dist.barrier()
        cleanup_dist()
        if ending == "stop":
            run.stop()
    ssd_print(key="after", value=get_world_size())


if __name__ == "__main__":
    method, name, *arguments = sys.argv[1:]
    torch.multiprocessing.start_processes(globals()[name], tuple(arguments), nprocs=2, start_method=method)
