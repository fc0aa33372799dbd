"""Each private name of torch's that devices, barriers and launching use. A test here fails when torch drops one."""

import os

import torch
import torch.distributed as dist
from torch.distributed.elastic import multiprocessing as elastic

import mlptools
from mlptools.launch.local import _exit_status
from tests.helpers import wait_until


def test_the_default_store():
    mlptools.setup_dist(device="cpu")
    try:
        assert isinstance(dist.distributed_c10d._get_default_store(), dist.Store)
    finally:
        mlptools.cleanup_dist()


def test_the_question_whether_a_gpu_has_a_context():
    if torch.backends.cuda.is_built():
        assert callable(torch._C._cuda_hasPrimaryContext)
    else:  # a build for CPUs lacks the function, but lists it among torch's bindings
        from torch._dynamo.trace_rules import torch_c_binding_in_graph_functions

        assert "torch._C._cuda_hasPrimaryContext" in torch_c_binding_in_graph_functions


def test_the_processes_of_the_elastic_launcher(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # it would keep pytest's signals for good
    for entry, arguments in ((os._exit, (3,)), ("/bin/sh", ("-c", "exit 3"))):
        logs = elastic.DefaultLogsSpecs(log_dir="logs")
        context = elastic.start_processes("rank", entry, {0: arguments}, {0: {}}, logs, start_method="fork")
        assert wait_until(lambda context=context: _exit_status(context, 0)) == 3
        context.close()
