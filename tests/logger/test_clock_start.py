"""run_start is stamped before the early check, which has done its work as the settings came."""

import pytest

from tests.helpers import TESTS, keys, python, records, succeeded

PROGRAM = TESTS / "logger/programs/starts.py"
WAYS = ["attach", "ssd_print", "wrapper"]
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("llama_is_importable_and_torch_is_not")]


@pytest.mark.parametrize("way", WAYS)
def test_a_slow_check_does_not_move_the_start_of_the_clock(way):
    done = succeeded(python(PROGRAM, "with_a_slow_check", way))
    called, returned = map(int, done.stdout.split()[-2:])
    assert called == records()[-1].time_ms < returned


def test_behind_our_barrier_the_clock_starts_at_its_end():
    done = succeeded(python(PROGRAM, "with_a_slow_check", "ssd_print with a barrier"))
    called, returned = map(int, done.stdout.split()[-2:])
    assert called < records()[-1].time_ms == returned


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("left_out", ["", "eval_samples"])
def test_a_sound_job_imports_and_reads_nothing_as_its_clock_starts(way, left_out):
    done = succeeded(python(PROGRAM, "noting_imports_and_files", way, left_out))
    assert done.stdout.splitlines()[-1] == "[]" and done.stderr.count("\n") == bool(left_out)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("fault", "words"),
    [("a setting twice", "opt_name"), ("another process's setting", "expected 1024"), ("a long init", "init_stop")],
)
def test_what_comes_after_the_last_new_setting_is_still_checked(way, fault, words):
    done = python(PROGRAM, "with_a_late_fault", way, fault, env={"MLPTOOLS_CHECK": "strict"})
    assert words in done.stderr.splitlines()[-1] and "DoomedRunError" in done.stderr and "run_start" not in keys()
