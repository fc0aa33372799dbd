"""One rank's part in a job that logs through mlperf-common's wrapper."""

import torch
import torch.distributed as dist

from mlptools import get_rank, setup_dist
from mlptools.integrations.mlperf_common import MLLoggerWrapper, PyTCommunicationHandler


def log_on_ranks_and_groups():
    log = MLLoggerWrapper(PyTCommunicationHandler(), value=None, namespace="n")
    log.event(key="before_the_group", value=torch.tensor(2))
    setup_dist()
    rank, alone = get_rank(), dist.new_group([1])
    if rank == 1:  # by default nothing waits
        log.event("last", rank, unique_log_rank=1)
        log.event(key="in_a_group", sync=True, sync_group=alone, unique=False)
    log.end(key="everyone", unique=False, sync=True)
    log.log_run_stop(log.constants.ABORTED, epoch_num=3)
