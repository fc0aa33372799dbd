"""A run's set-up is shared and its training is each replica's own, on real ranks."""

import pytest

from tests.helpers import TESTS, metadata
from tests.ranks import answers, outcomes, outputs

PROGRAM = TESTS / "logger/programs/stream_jobs.py"


def in_silence(*job):
    assert [output for output in outputs(*job, OMP_NUM_THREADS="1") if "mlptools: warning" in output] == []


@pytest.mark.parametrize(
    "way",
    [
        "DDP",
        "FSDP2",
        "HSDP",
        "tensor parallelism on a mesh without names",
        "tensor parallelism on ranks that are not neighbours",
        "FSDP2 with tensor parallelism",
    ],
)
def test_replicas_start_equal_lose_and_leak_no_sample_and_have_their_own_dropout(way):
    in_silence(4, PROGRAM, "train", way)
    assert metadata("seed", "streams", "run.log") == ["per_replica"]


@pytest.mark.parametrize("is_seedable", [True, False])
def test_accelerates_sampler_loses_no_sample_whenever_it_is_made(is_seedable):
    pytest.importorskip("accelerate", reason="needs Accelerate")
    in_silence(2, PROGRAM, "use_accelerates_sampler", is_seedable)


@pytest.mark.parametrize(
    ("ranks", "job"),
    [
        (2, "change_over_at_each_sign_of_training"),
        (2, "keep_the_options"),
        (2, "leave_the_scripts_own_seeds_alone"),
        (2, "leave_the_scripts_own_checkpoint_alone"),
        (2, "resume_from_either_side"),
        (4, "follow_megatrons_groups"),
        (4, "build_the_stages_of_two_replicas"),
    ],
)
def test_the_streams(ranks, job):
    in_silence(ranks, PROGRAM, job)


def test_new_seeds_begin_with_the_launchers_and_follow_from_the_first():
    first, other = answers(2, PROGRAM, "give_new_seeds")
    assert first == other and len(set(first)) == 3 and answers(1, PROGRAM, "give_new_seeds") != [first]
    assert answers(2, PROGRAM, "give_new_seeds", MLPTOOLS_SEED=str(first[0])) == [first] * 2


def test_a_malformed_seed_from_the_launcher_is_named_on_every_rank():
    found = outcomes(2, PROGRAM, "give_new_seeds", MLPTOOLS_SEED="seven")
    assert all(status == 1 and "MLPTOOLS_SEED is 'seven'" in output for status, output in found)
