"""Ranks, barriers and seeds from jax.distributed, on two real processes."""

import contextlib
import json
import sys
from pathlib import Path

import pytest

from compliance import official
from tests.helpers import (
    PATIENCE_SECONDS,
    PROGRAMS,
    ROOT,
    TESTS,
    free_port,
    keys,
    matrix,
    python,
    python_path,
    records,
    started,
    succeeded,
)

PROGRAM = TESTS / "distributed/programs/jax_ranks.py"


def on_two_processes(*program, **env):
    command = [sys.executable, *program, f"127.0.0.1:{free_port()}", 2]
    env |= {"JAX_PLATFORMS": "cpu"}
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(started(*command, index, env=env)) for index in (0, 1)]
        errors = [job.communicate(timeout=PATIENCE_SECONDS)[1] for job in jobs]
        assert [job.returncode for job in jobs] == [0, 0], errors


def seen_by_each(function, **env):
    on_two_processes(PROGRAM, function, **env, **python_path(TESTS / "stand_in/no_torch", PROGRAMS))
    return [json.loads(Path(f"seen-{index}").read_text()) for index in (0, 1)]


def test_ranks_barriers_and_seeds_without_starting_the_backend():
    first, second = seen_by_each("use_ranks_barriers_and_seeds")
    assert (first["place"], second["place"]) == ([0, 2, True], [1, 2, False])
    assert first["waited"] and not first["backend"] and not second["backend"] and second["child"] == 11
    assert first["seeds"] == second["seeds"] and first["seeds"][0] == 2**64 - 1
    assert "rank 1 was given a seed" in first["bad seed"] and "the seed is -1" in second["bad seed"]
    assert first["absent"] == "rank 1 did not reach the barrier within 0.2 s"
    assert sorted(keys()) == ["after", "each", "each", "once"]


def test_a_run_passes_the_official_check_and_the_barrier_waits_for_queued_work():
    first, second = seen_by_each("stop_a_run_with_work_queued")
    assert first == second and first["reached"] == [False, True] and first["ready"]
    assert [record.value for record in records() if record.key == "seed"] == [first["seed"]]
    assert official.log_verdict(Path("mlperf_compliance.log"), "6.1.0", "training", False) == "pass"


@pytest.mark.parametrize("job", ["start_a_doomed_run", matrix("log_a_doomed_start")])
def test_strict_mode_stops_every_process(job):
    first, second = seen_by_each(job, MLPTOOLS_CHECK="strict")
    assert "stopped before run_start" in first["error"] and "rank 0 says why" in second["error"]
    assert "run_start" not in keys()


def test_a_long_wait_names_the_late_process():
    seen_by_each("be_late_until_it_is_said", MLPTOOLS_WAIT_SECONDS="2")
    assert "rank 1 has not arrived after 2 s in ssd_print(key='b')" in Path("said").read_text()


def test_jax_is_not_imported_and_changes_nothing_until_it_is_live():
    succeeded(
        python(PROGRAM.with_name("jax_not_live.py"), env={"RANK": "1", "WORLD_SIZE": "2", "JAX_PLATFORMS": "cpu"})
    )


@pytest.mark.matrix
def test_the_example():
    on_two_processes(ROOT / "examples" / "jax_loop.py")
    losses = [record.value for record in records() if record.key == "eval_accuracy"]
    assert losses[0] > 1e-3 >= losses[-1] and records()[-1].meta("status") == "success"
    assert [keys().count(key) for key in ("seed", "run_start", "run_stop")] == [1, 1, 1]
