"""`if rank == 0: ssd_print(...)` and its kind, on real gloo ranks."""

import os
import socket
from pathlib import Path

import numpy
import pytest
import torch

import mlptools
from tests.helpers import keys, python, succeeded, wait_until
from tests.ranks import outcomes, ranks


def output_of_rank_0():
    return Path("output-0").read_text()


@pytest.mark.parametrize(
    ("call", "named"), [("ssd_print(key='seed')", "ssd_print(key='seed')"), ("Run('a').__enter__()", "Run()")]
)
def test_a_long_wait_says_where_it_is(call, named):
    with ranks(2, f"setup_dist()\n{call} if get_rank() == 0 else time.sleep(1000)", MLPTOOLS_WAIT_SECONDS="0.5"):
        wait_until(lambda: "sync=False" in output_of_rank_0())
    assert f"rank 1 on {socket.gethostname()} has not arrived after 0.5 s in {named} at " in output_of_rank_0()
    assert "script.py:7. Every rank must make this call" in output_of_rank_0()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("get_rank() or ssd_print('seed')\nssd_print('run_start')", "ssd_print(key='seed') at"),
        ("get_rank() or ssd_print('run_start')\nssd_print('block_start')", "met ssd_print(key='block_start') at"),
        ("get_rank() or ssd_print('seed')\ndist.barrier()\nssd_print('run_start')", "rank 1 has passed"),
        ("with llama.new_run() as run:\n get_rank() or ssd_print('a')\n run.start()", "met run.start() at"),
        ("def log(key): ssd_print(key)\nget_rank() or log('seed')\nlog('run_start')", "ssd_print(key='seed') at"),
    ],
)
def test_barriers_that_pair_off_wrongly_are_named_before_the_clock_starts(source, words):
    with ranks(2, f"setup_dist()\n{source}\ntime.sleep(1000)"):
        wait_until(lambda: "pair off wrongly" in output_of_rank_0())
    assert words in output_of_rank_0()
    assert '"key": "run_start"' not in output_of_rank_0().partition("pair off wrongly")[0]


@pytest.mark.parametrize("mode", ["warn", "strict"])
def test_ranks_that_meet_ssd_print_with_a_plain_barrier_keep_working_unwarned(mode):
    source = """
        setup_dist()
        rank, names = get_rank(), {"benchmark": "llama31_8b", "division": "closed", "org": "o", "platform": "p"}
        settings = {f"submission_{name}": value for name, value in names.items()} | llama.LLAMA_SETTINGS
        for number, (key, value) in enumerate((settings | {"cache_clear": True, "seed": 1, "init_start": None}).items()):
            ssd_print(key, value) if rank == 0 or number % 2 else dist.barrier()
        ssd_print(f"own_{rank}", all_ranks=True)
        if rank != 1:  # which makes gloo's count of collectives differ between the ranks
            (dist.recv if rank else dist.send)(torch.ones(1), 2 - rank)
        ssd_print("init_stop")
        ssd_print("run_start") if rank < 2 else barrier()

        dist.distributed_c10d._get_default_store = None  # nothing on the clock may need it
        before = dist.group.WORLD._get_sequence_number_for_group()
        ssd_print("block_start")
        assert dist.group.WORLD._get_sequence_number_for_group() == before + 1
    """
    found = outcomes(3, source, MLPTOOLS_CHECK=mode)
    assert [status for status, _ in found] == [0] * 3 and "run_start" in keys(), found
    assert not any("sync=False" in output for _, output in found), found


def test_every_rank_logs_to_the_runs_file_and_shares_streams_on_request():
    source = """
        setup_dist()
        ssd_print("init_start", all_ranks=True)
        with llama.new_run(log_file="own.log", per_rank=False) as run:
            ssd_print("draw", torch.rand(1), all_ranks=True)
    """
    assert [status for status, _ in outcomes(2, source)] == [0, 0]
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
    source = """
        import mlptools, torch
        for reseed in ("torch.manual_seed(42)", "torch.manual_seed(5)", "mlptools.seed_everything(5, stream=3)"):
            with mlptools.Run("llama31_8b", seed=5, check="off") as run:
                eval(reseed)
                run.start()
                run.stop()
    """
    said = succeeded(python(source)).stderr
    assert said.count("is in use") == 1 and "seed 42 is in use and not the logged seed, 5" in said
