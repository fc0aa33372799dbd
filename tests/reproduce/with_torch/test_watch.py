"""run.watch, on real ranks with DDP, FSDP2, tensor parallelism and Accelerate."""

import json
import re
from pathlib import Path

import pytest
import torch

import mlptools
from tests.helpers import TESTS, succeeded
from tests.warm import warm

PROGRAMS = TESTS / "reproduce/programs"
SPLIT = r"should be equal on ranks 0 and 1 differ \({}.*without per_rank=True"
OVERLAP = r"samplers overlap in about 2\d.* and leave out about 2\d"
TWINS = r"the {0}s on ranks {1} are twins.*\({2}\); build each {0} under `with run.seeded_for"
FAULTS = {
    "no_ddp": [SPLIT.format("0.weight, 1.bias, 1.weight and 2 more")],
    "one_bit_in_a_large_weight": [SPLIT.format(r"1.weight\)")],
    "tensor_parallelism_with_own_streams": [SPLIT.format("0.weight")],
    "hsdp_with_own_streams": [SPLIT.format("0.weight")],
    "twin_stages_that_look_alike": [TWINS.format("stage", "0 and 2", "1.weight")],
    "twin_stages_with_other_names": [TWINS.format("stage", "0 and 1", "layer0.weight and layer1.weight")],
    "twin_stages_of_torchs_pipelining": [TWINS.format("stage", "0 and 1", "1.weight")],
    "twin_shards_of_a_dtensor": [TWINS.format("shard", "0 and 1", "weight")],
    "twin_shards_of_megatron": [TWINS.format("shard", "0 and 1", "0.1.weight")],
    "a_shuffle_with_the_streams_of_training": [r"samplers overlap in about 2\d"],
    "megatrons_second_stage_split": ["on ranks 2 and 3 differ"],
    "a_seed_for_each_rank": [OVERLAP],
    "no_distributed_sampler": ["overlap in about 100% of the 10 samples"],
    "every_rank_takes_rank_0s_part": ["overlap in about 50% and leave out about 50%"],
    "a_random_split_on_each_rank": ["different splits of the data"],
    "too_many_replicas": ["samplers leave out about 50%"],
    "torchs_default_seed_and_no_set_epoch": ["shuffles with seed 0; give it run.seed", r"call sampler.set_epoch"],
    "a_data_set_too_large_to_list": ["shuffles with seed 77"],
    "an_unseeded_generator": ["its generator was never seeded"],
    "a_sampler_of_the_scripts_own_with_a_typed_seed_and_no_set_epoch": [
        "shuffles with seed 42",
        "call sampler.set_epoch",
    ],
    "seedable_sampler_with_own_streams": [OVERLAP],
    "strict": ["^stopped before run_start: the ranks' samplers overlap.*shuffles with seed 0"],
}


def jobs_of(program):
    return re.findall(r"(?m)^@job.*\ndef (\w+)", (PROGRAMS / program).read_text())


def assert_each_job_hears_what_it_should(program):
    succeeded(warm(PROGRAMS / program, env={"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}))
    for name in jobs_of(program):
        said, expected = json.loads(Path(f"{name}-0.json").read_text()), FAULTS.get(name, [])
        assert len(said) == len(expected) and all(map(re.search, expected, said)), (name, said)
        for other in Path().glob(f"{name}-[1-9].json"):
            assert json.loads(other.read_text()) == (said if name == "strict" else [])


def test_sound_jobs_draw_no_warning():
    assert_each_job_hears_what_it_should("sound_jobs.py")


def test_each_fault_is_named_once():
    assert set(jobs_of("faulty_jobs.py")) == FAULTS.keys() - jobs_of("accelerate_jobs.py")
    assert_each_job_hears_what_it_should("faulty_jobs.py")


def test_the_samplers_of_accelerate_as_transformers_uses_them():
    pytest.importorskip("accelerate", reason="needs Accelerate")
    assert_each_job_hears_what_it_should("accelerate_jobs.py")


def test_a_loader_in_the_models_place_is_refused():
    with mlptools.Run("llama31_8b") as job, pytest.raises(mlptools.MlptoolsError, match="a DataLoader as its model"):
        job.watch(torch.utils.data.DataLoader([1]))
