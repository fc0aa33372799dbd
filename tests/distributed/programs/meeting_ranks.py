"""Each function is one rank's part in a test of meetings."""

import os
import resource
import time

import torch.distributed as dist

from mlptools import barrier, get_rank, get_world_size, setup_dist
from mlptools.distributed import rendezvous
from mlptools.distributed.placement import Placement
from mlptools.distributed.seed_choice import early_seed


def rename_groups():
    setup_dist(timeout=77)
    rank, store = get_rank(), dist.distributed_c10d._get_default_store()
    first, second = dist.new_group([0, 1]), dist.new_group([1, 2])
    for names in (["same"] * 3, ["a", "b", "c"]):
        for group in (first, second):
            if group != dist.GroupMember.NON_GROUP_MEMBER:
                group._set_group_name(names[rank])
            barrier(group=group, timeout=60)
    barrier()
    before = store.num_keys()
    barrier()
    barrier(timeout=60)
    answer = store.num_keys() - before, store.timeout.total_seconds()
    barrier()
    return answer


def count_restarts_differently():
    os.environ.update(GROUP_WORLD_SIZE="2", TORCHELASTIC_RESTART_COUNT=os.environ["RANK"])


def draw_an_early_seed():
    count_restarts_differently()
    return early_seed(None)


def join():
    count_restarts_differently()
    setup_dist(timeout=60)
    barrier(timeout=60)
    return get_world_size()


def end_once_joined():
    """Rank 1's backend is slow, and reads the store after rank 0's has finished, as gloo's may."""
    make_group = dist.init_process_group

    def slowly(backend, store, **options):
        make_group(backend, store=store, **options)
        time.sleep(1)
        store.check(["address"])

    if get_rank() == 1:
        dist.init_process_group = slowly
    setup_dist()
    return get_rank()


def host_many_ranks(ranks, limit):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    meetings = [
        rendezvous.meet(Placement(rank, ranks, rank, ranks), None, rendezvous.Deadline.after(20))
        for rank in range(ranks)
    ]
    return max(meeting.store.add("here", 1) for meeting in meetings)
