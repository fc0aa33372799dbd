"""`if rank == 0: ssd_print(...)` and its kind, on real gloo ranks."""

import os
import socket
from pathlib import Path

import numpy
import pytest
import torch

import mlptools
from tests.helpers import TESTS, keys, line_with, wait_until
from tests.ranks import outcomes, outputs, ranks

PROGRAM = TESTS / "distributed/programs/uneven_ranks.py"


def output_of_rank_0():
    return Path("output-0").read_text()


@pytest.mark.parametrize(("call", "text"), [("ssd_print(key='seed')", "# alone"), ("Run()", "__enter__")])
def test_a_long_wait_says_where_it_is(call, text):
    with ranks(2, PROGRAM, "call_on_rank_0_alone", call, MLPTOOLS_WAIT_SECONDS="0.5"):
        wait_until(lambda: "sync=False" in output_of_rank_0())
    assert f"rank 1 on {socket.gethostname()} has not arrived after 0.5 s in {call} at " in output_of_rank_0()
    assert f"{PROGRAM.name}:{line_with(text, PROGRAM)}. Every rank must make this call" in output_of_rank_0()


@pytest.mark.parametrize("mode", ["warn", "strict"])
def test_ranks_that_meet_ssd_print_with_a_plain_barrier_keep_working_unwarned(mode):
    found = outcomes(3, PROGRAM, "meet_ssd_print_with_plain_barriers", mode == "warn", MLPTOOLS_CHECK=mode)
    assert [status for status, _ in found] == [0] * 3 and "run_start" in keys(), found
    assert not any("sync=False" in output for _, output in found), found


def test_every_rank_logs_to_the_runs_file_and_shares_streams_on_request():
    assert [status for status, _ in outcomes(2, PROGRAM, "log_a_draw_on_every_rank")] == [0, 0]
    draws = [record.value for record in mlptools.read_log("own.log") if record.key == "draw"]
    assert draws == draws[:1] * 2 and keys("own.log").count("init_start") == 3
    assert keys() == ["init_start"] * 2  # they are copied, and not erased


def test_ranks_of_one_stream_draw_alike_in_their_workers_too():
    def draws(rank, stream):
        os.environ["RANK"] = str(rank)
        mlptools.seed_everything(3, stream=stream)
        own = numpy.random.rand(), torch.rand(1).item()
        mlptools.seed_worker(0)
        return *own, numpy.random.rand()

    assert draws(2, 1) == draws(3, 1) == draws(1, None) and not set(draws(2, 1)) & set(draws(2, 0))
    with pytest.raises(ValueError, match="the stream is -1"):
        mlptools.seed_everything(3, stream=-1)


def test_seeding_torch_again_is_named_unless_it_is_with_the_runs_seed():
    (said,) = outputs(1, PROGRAM, "seed_again_in_three_ways")
    assert said.count("is in use") == 1 and "seed 42 is in use and not the logged seed, 5" in said
