"""Meetings in a real store, with a thread and a connection for each rank."""

import contextlib
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch.distributed as dist

import mlptools
from mlptools.distributed import meeting, rendezvous
from mlptools.distributed.master_address import LOOPBACK
from mlptools.distributed.placement import Placement
from tests.helpers import PATIENCE_SECONDS, TESTS, cli, free_port, needs_slurm, run, succeeded
from tests.ranks import answers

PROGRAM = TESTS / "distributed/programs/meeting_ranks.py"


@pytest.fixture(autouse=True)
def a_job_of_its_own(own_folder_and_environment, request):
    """pytest's workers have one parent, and would otherwise derive one port."""
    if "slurm" not in request.node.name:
        os.environ["SLURM_JOB_ID"] = f"{os.getpid()}-{request.node.name}"


@pytest.fixture
def host():
    return rendezvous.host_store(LOOPBACK, 0, PATIENCE_SECONDS, 128)


def on_ranks(host, ranks, call):
    """Each rank's result, or the text of its DistError."""
    stores = {rank: dist.TCPStore(host.address, host.port) for rank in ranks}

    def attempt(rank):
        try:
            return call(stores[rank], rank)
        except mlptools.DistError as error:
            return str(error)

    with ThreadPoolExecutor(len(ranks)) as pool:
        return list(pool.map(attempt, ranks))


def meeting_of(size, seconds=PATIENCE_SECONDS):
    return lambda store, rank: meeting.meet(store, "m", rank, range(size), seconds, "is late")


def test_meetings_leave_no_keys_whether_or_not_all_come(host):
    (first,), (second,) = (set(on_ranks(host, range(5), meeting_of(5))) for _ in range(2))
    assert first != second and host.store.num_keys() == 0
    assert on_ranks(host, [0, 2, 4], meeting_of(5, 2)) == ["rank 1 and rank 3 is late"] * 3
    assert host.store.num_keys() == 0
    assert on_ranks(host, [1], meeting_of(5, 0.1))[0].endswith("or had given up before this rank came")
    assert host.store.num_keys() == 0


def test_the_roll_call_finds_each_hosts_ranks_and_leaves_no_keys(host):
    def call(seconds):
        return lambda store, rank: meeting.roll_call(store, rank, 5, f"node{rank % 2}", seconds, "is late")

    assert [list(here) for _, here in on_ranks(host, range(5), call(PATIENCE_SECONDS))] == [[0, 2, 4], [1, 3]] * 2 + [
        [0, 2, 4]
    ]
    assert host.store.num_keys() == 0
    assert on_ranks(host, range(4), call(2)) == ["rank 4 is late"] * 4 and host.store.num_keys() == 0


def test_the_stores_work_is_linear_in_the_ranks(host):
    def traffic(size):
        sizes = []

        class Metered:
            def __init__(self, store):
                self.store = store

            def __getattr__(self, name):
                def request(*arguments):
                    answer = getattr(self.store, name)(*arguments)
                    sizes.append(len(repr((arguments, answer))))
                    return answer

                return request

        call = lambda store, rank: meeting.roll_call(Metered(store), rank, size, f"{rank // 4}", 2, "is late")  # noqa: E731
        on_ranks(host, range(size), call)
        assert set(on_ranks(host, range(1, size), call)) == {"rank 0 is late"}
        return sum(sizes)

    assert traffic(64) < 8 * 1.5 * traffic(8)


@pytest.mark.parametrize("verdict", [None, "rank 2 is late"])
def test_what_killed_ranks_left_behind_does_not_decide_the_next_attempt(host, verdict):
    host.store.set("m/0/arrivals", "0 1 ")
    host.store.add("m/0/inside", 2)
    if verdict:
        host.store.set("m/0/verdict", verdict)
    assert on_ranks(host, [0, 1], meeting_of(3, 1)) == ["rank 2 is late"] * 2
    (token,) = set(on_ranks(host, range(3), meeting_of(3)))
    assert "late" not in token


@pytest.mark.parametrize("store", [dist.HashStore, lambda: dist.FileStore("store", 1)])
def test_other_kinds_of_store_serve_too(store):
    store = store()
    assert meeting.roll_call(store, 0, 1, "node", 5, "is late", "note")[1] == {0: "note"}
    with pytest.raises(mlptools.DistError, match=r"^rank 1 is late"):
        meeting.roll_call(store, 0, 2, "node", 0.1, "is late")


def test_groups_go_by_their_members_and_not_their_names():
    assert answers(3, PROGRAM, "rename_groups") == [[0, 77]] * 3


def test_rank_0_may_end_as_soon_as_it_has_joined():
    assert answers(2, PROGRAM, "end_once_joined") == [0, 1]


@pytest.mark.matrix
def test_a_timed_barrier_survives_a_restart_by_torchrun():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = succeeded(
        run(*torchrun, *loopback, PROGRAM.with_name("restarted_barrier.py"), env={"GLOO_SOCKET_IFNAME": "lo"})
    )
    assert done.stdout.count("passed") == 2 and "rank 1 did not reach the barrier" in done.stderr


def test_nodes_that_count_restarts_differently_draw_one_seed():
    agent = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(agent.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    assert len(set(answers(2, PROGRAM, "draw_an_early_seed", **variables))) == 1


def test_nodes_that_count_restarts_differently_still_meet():
    assert answers(2, PROGRAM, "join") == [2, 2]


@contextlib.contextmanager
def another_program(answer):
    """It accepts every caller, says `answer`, and stays on the line."""
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as callers:

        def serve():
            with contextlib.suppress(OSError):
                for _ in range(1000):
                    caller = callers.enter_context(listener.accept()[0])
                    with contextlib.suppress(OSError):
                        caller.sendall(answer)

        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("answer", [b"", b"x", b"HTTP/1.1 400 Bad Request\r\n\r\n"])
def test_the_timeout_holds_when_another_program_has_the_port(answer):
    with another_program(answer) as port, pytest.raises(mlptools.DistError, match="another program has that port"):
        mlptools.setup_dist(1, 2, port, timeout=1)
    for thread in threading.enumerate():
        if thread.name == "mlptools-connect":  # torch prints a stack trace when the line drops; keep it in this test
            thread.join(PATIENCE_SECONDS)


def meet_as(rank):
    return rendezvous.meet(Placement(rank, 2, rank, 2), None, rendezvous.Deadline.after(60))


def test_the_port_follows_from_the_job_and_a_taken_one_is_named():
    host = meet_as(0)
    host.store.set("key", "value")
    assert 20000 <= host.port < 30000 and meet_as(1).store.get("key") == b"value"
    with pytest.raises(mlptools.DistError, match=f"cannot listen on port {host.port} .*set MASTER_PORT"):
        meet_as(0)


def test_two_jobs_that_derive_one_port_do_not_see_each_others_keys(monkeypatch):
    monkeypatch.setattr(rendezvous, "_DERIVED_PORTS", [int(free_port())])
    host = meet_as(0)
    host.store.set("key", "value")
    os.environ["SLURM_JOB_ID"] += "0"
    assert not meet_as(1).store.check(["key"])


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize("local", [(0, 1), (None, None)])
def test_the_first_node_of_many_may_call_itself_localhost(address, local):
    os.environ["MASTER_ADDR"] = address
    host = rendezvous.meet(Placement(0, 2, *local), free_port(), rendezvous.Deadline.after(5))
    host.store.set("key", "value")
    # A listener on 127.0.0.1 alone refuses this address, as it does the machine's public one.
    assert dist.TCPStore("127.0.0.2", host.port, timeout=timedelta(seconds=5)).get("key") == b"value"
    assert "NCCL_SOCKET_IFNAME" not in host.as_variables()


def test_rank_0_names_an_address_that_is_not_its_machine(messages):
    elsewhere = "192.0.2.1"  # reserved for documentation; rank 0 only listens, and sends nothing there
    os.environ.update(RANK="0", WORLD_SIZE="2", LOCAL_RANK="0", LOCAL_WORLD_SIZE="1", MASTER_ADDR=elsewhere)
    with pytest.raises(mlptools.DistError, match=f"rank 1 did not join .*MASTER_ADDR is {elsewhere}, but rank 0 runs"):
        mlptools.setup_dist(master_port=free_port(), device="cpu", timeout=0.2)
    assert f"MASTER_ADDR is {elsewhere}" in messages[0]


def test_the_store_serves_more_ranks_than_the_open_file_limit_allowed():
    assert answers(1, PROGRAM, "host_many_ranks", 60, 50) == [60]


def test_the_store_gets_torchs_default_timeout():
    mlptools.setup_dist(device="cpu")
    try:
        assert dist.distributed_c10d._get_default_store().timeout == dist.default_pg_timeout
    finally:
        mlptools.cleanup_dist()


@needs_slurm
def test_slurm_mode_ignores_the_shells_address():
    show = ["sh", "-c", "echo $MASTER_ADDR > address-$RANK"]
    launch = ["launch", "--mode", "slurm", "--nproc", 2, "--nodes", 2, "--", *show]
    succeeded(cli(*launch, env={"MASTER_ADDR": "127.0.0.99"}))
    assert Path("address-0").read_text() == Path("address-1").read_text() != "127.0.0.99\n"
