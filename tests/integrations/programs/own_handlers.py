"""Gives mlperf-common's wrapper a handler of its own, in the way that the first argument names."""

import sys

from mlperf_logging.mllog.mllog import MLLogger

from mlptools.integrations.mlperf_common import MLLoggerWrapper


class Handler:
    def __init__(self, rank):
        self.rank = rank

    def global_rank(self):
        return self.rank

    def barrier(self, sync_group=None):
        print("barrier")


def log_through_a_helper():
    import torch

    def helper(log):
        log.event(key="deep", value=torch.tensor(1), stack_offset=4, sync=True)

    helper(MLLoggerWrapper(Handler(0)))
    helper(MLLoggerWrapper(Handler(0), MLLogger()))


def stop_on_rank_1():
    eval(f"MLLoggerWrapper(Handler(1)).log_run_stop('success', {sys.argv[1]})")


globals()[sys.argv.pop(1)]()
