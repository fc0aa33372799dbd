"""Each private name of torch, JAX and Lightning that mlptools uses. A test here fails when one goes."""

import os

import pytest
import torch
import torch.distributed as dist
from torch.distributed.elastic import multiprocessing as elastic

import mlptools
from tests.helpers import python, succeeded, wait_until


def test_the_default_store():
    mlptools.setup_dist(device="cpu")
    try:
        assert isinstance(dist.distributed_c10d._get_default_store(), dist.Store)
    finally:
        mlptools.cleanup_dist()


def test_the_name_of_a_plug_ins_device():
    assert torch._C._get_privateuse1_backend_name() == "privateuseone"


def test_the_question_whether_a_gpu_has_a_context():
    if torch.backends.cuda.is_built():
        assert callable(torch._C._cuda_hasPrimaryContext)
    else:  # a build for CPUs lacks the function, but lists it among torch's bindings
        from torch._dynamo.trace_rules import torch_c_binding_in_graph_functions

        assert "torch._C._cuda_hasPrimaryContext" in torch_c_binding_in_graph_functions


def test_the_processes_of_the_elastic_launcher(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # it would keep pytest's signals for good
    logs = elastic.DefaultLogsSpecs(log_dir="logs")
    context = elastic.start_processes("rank", os._exit, {0: (3,)}, {0: {}}, logs, start_method="fork")
    assert wait_until(lambda: context._pc.processes[0].exitcode) == 3
    context.close()


def test_the_way_to_keep_the_compiler_out_of_one_frame():
    from torch._dynamo.decorators import skip

    assert vars(skip(lambda: None))["_torchdynamo_disable"] is True


def test_a_generators_state_begins_with_its_seed_which_no_draw_reads():
    generator, other = torch.Generator().manual_seed(5), torch.Generator()
    state = generator.get_state()
    state[:8].view(torch.int64)[0] = 7
    assert other.set_state(state).initial_seed() == 7
    assert torch.equal(torch.rand(700, generator=other), torch.rand(700, generator=generator))


def test_the_default_timeout():
    assert dist.distributed_c10d._get_default_timeout("gloo").total_seconds() > 0


def test_jaxs_distributed_state_and_backends():
    source = """
        import sys, jax
        state = sys.modules["jax._src.distributed"].global_state
        assert (state.client, state.process_id, state.num_processes) == (None, 0, 1)
        assert sys.modules["jax._src.xla_bridge"].backends_are_initialized() is False
    """
    pytest.importorskip("jaxlib")
    succeeded(python(source))


def test_lightnings_data_sources_and_batch_size():
    lightning = pytest.importorskip("lightning.pytorch", reason="needs Lightning")
    from lightning.fabric.utilities.distributed import DistributedSamplerWrapper

    trainer = lightning.Trainer(accelerator="cpu", logger=False)
    assert trainer._data_connector._requires_distributed_sampler(torch.utils.data.DataLoader([1])) is False
    wrapper = DistributedSamplerWrapper(inner := range(3), num_replicas=1, rank=0)
    assert wrapper.dataset._sampler is inner
    loop = trainer.fit_loop
    assert loop._data_source.instance is None and loop.epoch_loop.val_loop._data_source.instance is None
    assert list(lightning.utilities.data._extract_batch_size({"x": torch.zeros(3, 2)})) == [3]


def test_the_ranks_of_every_group():
    mlptools.setup_dist(device="cpu")
    try:
        assert list(dist.distributed_c10d._world.pg_group_ranks.values()) == [{0: 0}]
    finally:
        mlptools.cleanup_dist()


def test_the_marks_of_ddp_and_the_first_fsdp():
    from torch.distributed.fsdp._common_utils import FSDP_FLATTENED
    from torch.distributed.fsdp._flat_param import FlatParameter

    model = torch.nn.Linear(1, 1)
    torch.nn.parallel.DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, ["bias"])
    assert model._ddp_params_and_buffers_to_ignore == ["bias"] and list(vars(model)["_parameters"]) == [
        "weight",
        "bias",
    ]
    assert FSDP_FLATTENED == "_fsdp_flattened" and FlatParameter(torch.ones(1))._is_flat_param
