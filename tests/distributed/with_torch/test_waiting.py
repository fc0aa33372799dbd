"""Long waits, and answers from rank 0, on real ranks: when a rank is late or dead, or the store is no use."""

from pathlib import Path

import pytest

from tests.helpers import python, succeeded, wait_until
from tests.ranks import answers, outcomes, ranks

HOSTS = "import socket; socket.gethostname = lambda: 'node' + os.environ['RANK']\n"
OWN_GROUP = "dist.init_process_group('gloo', store=dist.FileStore('store', 3), rank=get_rank(), world_size=3)\n"
# As under MPI, the backend joins the ranks by itself, and torch's store is a placeholder.
WITHOUT_STORE = """
dist.Backend.register_backend("own", lambda _, rank, size, timeout: dist.ProcessGroupGloo(dist.FileStore("own", size), rank, size, timeout), devices=["cpu"])
dist.init_process_group("own", store=dist.Store(), rank=get_rank(), world_size=2)
"""
LATE = """
def be_late(rank):
    number = len(list(Path().glob("said-*")))
    while get_rank() == rank and len(list(Path().glob("said-*"))) == number:
        time.sleep(0.05)
    time.sleep(2 * (get_rank() == rank))  # time for any other rank to speak too
from loguru import logger
logger.add(lambda _: Path(f"said-{time.time()}").touch(), level="WARNING")
"""


def warnings(found):
    assert [status for status, _ in found] == [0] * len(found), found
    return [
        line.removeprefix("mlptools: warning: ")
        for _, output in found
        for line in output.splitlines()
        if "mlptools: " in line
    ]


@pytest.mark.parametrize("join", ["setup_dist()\n", OWN_GROUP], ids=["setup_dist", "a FileStore"])
def test_each_long_wait_names_the_late_rank_and_its_host_once(join):
    source = """
with Run("llama31_8b", check="off") as run:
    be_late(2); run.start()
    be_late(0); run.accuracy(9, samples_count=1)
    barrier(); be_late(1); barrier()
    run.stop(False)
"""
    said = warnings(outcomes(3, HOSTS + join + LATE + "barrier()" + source, MLPTOOLS_WAIT_SECONDS="2"))
    assert sorted(line.partition(" at ")[0] for line in said) == [
        "rank 0 on node0 has not arrived after 2 s in run.accuracy()",
        "rank 1 on node1 has not arrived after 2 s in barrier()",
        "rank 2 on node2 has not arrived after 2 s in run.start()",
    ]


def test_a_short_wait_does_not_touch_the_store():
    source = """
        setup_dist()
        ssd_print("run_start")
        used, dist.distributed_c10d._get_default_store = [], lambda: used.append(1)
        for _ in range(3):
            time.sleep(0.2 * get_rank())
            ssd_print("k"), barrier(), broadcast_seeds(1)
        print(used)
    """
    assert answers(2, source) == [[], []]


def test_a_store_that_is_frozen_does_not_silence_the_warning():
    source = "setup_dist(); barrier(); get_rank() or os.kill(os.getpid(), 19); barrier()"
    with ranks(2, source, MLPTOOLS_WAIT_SECONDS="0.5"):
        wait_until(lambda: "rank 1 has waited 0.5 s in barrier()" in Path("output-1").read_text())


def test_the_death_of_rank_0_is_no_answer():
    source = """
        setup_dist()
        with Run("llama31_8b", check="off") as run:
            run.start()
            get_rank() or time.sleep(0.5) or os._exit(9)
            print("answered", run.accuracy(1.0, samples_count=1))
    """
    _, (status, output) = outcomes(2, source)
    assert status == 1 and "DistError: rank 0 did not answer" in output and "answered True" not in output


@pytest.mark.parametrize("leaving", ["sys.exit(0)", "1 / 0"])
def test_rank_0_says_that_it_has_left_the_run(leaving):
    source = f"""
        setup_dist()
        try:
            with Run("llama31_8b", check="off") as run:
                run.start()
                get_rank() or {leaving}
                print("answered", run.accuracy(1.0, samples_count=1))
        finally:
            barrier()  # rank 0 lives on, and so does its store
    """
    _, (status, output) = outcomes(2, source)
    assert status == 1 and "DistError: rank 0 has left the run" in output and "answered True" not in output


@pytest.mark.parametrize("ending", ["run.close()", "run.close(); cleanup_dist()", "pass"])
def test_a_slow_rank_gets_its_answer_although_the_run_ends_without_stop(ending):
    source = f"""
        setup_dist()
        run = Run("llama31_8b", check="off").open()
        run.start()
        time.sleep(3 * get_rank())
        print("answered", run.accuracy(3.0, samples_count=1))
        {ending}
    """
    found = outcomes(2, source, MLPTOOLS_WAIT_SECONDS="1000")  # so that rank 0 must hear of the other's leaving
    assert warnings(found) == [] and all("answered True" in output for _, output in found)


@pytest.mark.parametrize(("baseline_ranks", "count"), [([0], 1), ([0, 1], 0)])
def test_an_answer_to_another_evaluation_draws_one_warning(baseline_ranks, count):
    source = f"""
        setup_dist()
        with Run("llama31_8b", check="off") as run:
            run.start()
            get_rank() in {baseline_ranks} and run.accuracy(9.0, samples_count=0)
            for loss in (5.0, 4.0):
                run.advance(8); run.accuracy(loss)
            run.stop(False)
    """
    assert ["for another samples_count" in line for line in warnings(outcomes(2, source))] == [True] * count


def test_rank_0_does_not_wait_for_ever_for_a_rank_that_has_died():
    source = """
        setup_dist()
        with Run("llama31_8b", check="off") as run:
            run.start(); run.accuracy(3.0, samples_count=1)
            get_rank() and os._exit(0)
    """
    assert [status for status, _ in outcomes(2, source, MLPTOOLS_WAIT_SECONDS="1")] == [0, 0]


def test_a_run_works_where_the_store_is_a_placeholder():
    source = """
with llama.new_run(check="strict") as run:
    run.start()
    said = [run.accuracy(value, samples_count=1) for value in ((9.0, 3.0), (1.0, 9.0))[get_rank()]]
    barrier(timeout=60)
    run.stop()
print(json.dumps([run.seed, said]))
"""
    zero, one = answers(2, WITHOUT_STORE + source)
    assert zero == one and zero[1] == [False, True]
    assert "cannot keep its timeout" in Path("output-1").read_text()


@pytest.mark.parametrize("store", ["FakeStore", "dist.HashStore"])
@pytest.mark.parametrize(("rank", "expected"), [(0, "5 False True"), (1, "5 False False")])
def test_one_process_rehearses_a_job_on_the_fake_backend(rank, expected, store):
    source = f"""
        import torch.distributed as dist, mlptools
        from torch.testing._internal.distributed.fake_pg import FakeStore
        dist.init_process_group("fake", rank={rank}, world_size=16, store={store}())
        with mlptools.Run("llama31_8b", seed=5, check="off") as run:
            run.start(); run.advance(1)
            said = run.accuracy(9.0), run.accuracy(3.0)
            mlptools.barrier(timeout=2); mlptools.ssd_print("k"); run.stop()
        print(run.seed, *said)
    """
    assert succeeded(python(source)).stdout.splitlines()[-1] == expected
