"""Ranks, barriers and seeds from jax.distributed, on two real processes."""

import contextlib
import json
import socket
import sys
import textwrap
from pathlib import Path

import pytest

from compliance import official
from tests.helpers import PATIENCE_SECONDS, PROGRAMS, ROOT, keys, python, records, script, started, succeeded

PROLOGUE = f"""
import json, os, sys, time
from pathlib import Path
sys.modules["torch"] = None  # as if it were not installed
sys.path.insert(0, {str(PROGRAMS)!r})
import jax, mlptools
address, size, index = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
del sys.argv[1:]
jax.distributed.initialize(address, size, index, coordinator_bind_address=address, cluster_detection_method="deactivate")
import llama
seen = {{}}
"""


def on_two_processes(program, **env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env |= {"JAX_PLATFORMS": "cpu"}
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(started(sys.executable, program, address, 2, index, env=env)) for index in (0, 1)]
        errors = [job.communicate(timeout=PATIENCE_SECONDS)[1] for job in jobs]
        assert [job.returncode for job in jobs] == [0, 0], errors


def seen_by_each(source, **env):
    epilogue = "Path(f'seen-{index}').write_text(json.dumps(seen))"
    on_two_processes(script(PROLOGUE + textwrap.dedent(source) + epilogue), **env)
    return [json.loads(Path(f"seen-{index}").read_text()) for index in (0, 1)]


def test_ranks_barriers_and_seeds_without_starting_the_backend():
    first, second = seen_by_each("""
        seen["place"] = [mlptools.get_rank(), mlptools.get_world_size(), mlptools.is_main_process()]
        if index == 1:
            time.sleep(0.5)
            Path("late").touch()
        mlptools.ssd_print(key="once")
        seen["waited"] = Path("late").exists()
        mlptools.ssd_print(key="each", all_ranks=True)
        seen["seeds"] = [mlptools.broadcast_seeds(2**64 - 1 - index), mlptools.broadcast_seeds(None)]
        try:
            mlptools.broadcast_seeds(-index)
        except ValueError as error:
            seen["bad seed"] = str(error)
        if index == 1:  # a forked child keeps the rank, but waits for nobody
            if os.fork() == 0:
                mlptools.ssd_print(key="child")
                os._exit(mlptools.get_rank() + 10)
            seen["child"] = os.waitstatus_to_exitcode(os.wait()[1])
        mlptools.barrier(timeout=100)
        if index == 0:
            try:
                mlptools.barrier(timeout=0.2)
            except mlptools.DistError as error:
                seen["absent"] = str(error)
        seen["backend"] = jax._src.xla_bridge.backends_are_initialized()
        jax.distributed.shutdown()
        mlptools.ssd_print(key="after")
    """)
    assert (first["place"], second["place"]) == ([0, 2, True], [1, 2, False])
    assert first["waited"] and not first["backend"] and not second["backend"] and second["child"] == 11
    assert first["seeds"] == second["seeds"] and first["seeds"][0] == 2**64 - 1
    assert "rank 1 was given a seed" in first["bad seed"] and "the seed is -1" in second["bad seed"]
    assert first["absent"] == "rank 1 did not reach the barrier within 0.2 s"
    assert sorted(keys()) == ["after", "each", "each", "once"]


def test_a_run_passes_the_official_check_and_the_barrier_waits_for_queued_work():
    first, second = seen_by_each("""
        with llama.new_run(check="strict") as run:
            run.start()
            seen["seed"], seen["reached"] = run.seed, []
            for loss in (4.0, 3.2):
                with run.block():
                    run.advance(12288)
                with run.evaluation():
                    seen["reached"].append(run.accuracy(jax.numpy.float32(loss + index)))
            product = jax.jit(lambda x: jax.lax.fori_loop(0, 30, lambda _, y: y @ x, x))(jax.numpy.eye(500))
            run.stop()
            seen["ready"] = product.is_ready()
    """)
    assert first == second and first["reached"] == [False, True] and first["ready"]
    assert [record.value for record in records() if record.key == "seed"] == [first["seed"]]
    assert official.log_verdict(Path("mlperf_compliance.log"), "6.1.0", "training", False) == "pass"


@pytest.mark.parametrize(
    "start",
    [
        "with llama.new_run() as run: run.start()",
        "mlptools.ssd_print(key='init_stop'); mlptools.ssd_print(key='run_start')",
    ],
    ids=["Run", "ssd_print"],
)
def test_strict_mode_stops_every_process(start):
    source = f"""
        sys.argv.append('opt_name="sgd"')
        try:
            {start}
        except mlptools.DoomedRunError as error:
            seen["error"] = str(error)
    """
    first, second = seen_by_each(source, MLPTOOLS_CHECK="strict")
    assert "stopped before run_start" in first["error"] and "rank 0 says why" in second["error"]
    assert "run_start" not in keys()


def test_a_long_wait_names_the_late_process():
    source = """
        from loguru import logger
        logger.add(lambda message: Path("said").write_text(message))
        mlptools.barrier()
        for key in "ab":
            while index == 1 and f"key='{key}'" not in (Path("said").read_text() if Path("said").exists() else ""):
                time.sleep(0.05)
            mlptools.ssd_print(key)
    """
    seen_by_each(source, MLPTOOLS_WAIT_SECONDS="2")
    assert (
        f"rank 1 on {socket.gethostname()} has not arrived after 2 s in ssd_print(key='b')" in Path("said").read_text()
    )


def test_jax_is_not_imported_and_changes_nothing_until_it_is_live():
    source = """
        import sys, mlptools
        mlptools.ssd_print(key="a")
        assert "jax" not in sys.modules
        import jax
        mlptools.ssd_print(key="b", sync=False)
        assert mlptools.get_rank() == 1 and not jax._src.xla_bridge.backends_are_initialized()
    """
    succeeded(python(source, env={"RANK": "1", "WORLD_SIZE": "2", "JAX_PLATFORMS": "cpu"}))


def test_the_example():
    on_two_processes(ROOT / "examples" / "jax_loop.py")
    losses = [record.value for record in records() if record.key == "eval_accuracy"]
    assert losses[0] > 1e-3 >= losses[-1] and records()[-1].meta("status") == "success"
    assert [keys().count(key) for key in ("seed", "run_start", "run_stop")] == [1, 1, 1]
