"""Stopping a job's ranks."""

from tests.helpers import python, succeeded


def test_ranks_are_stopped_after_a_signal_has_cut_short_a_poll():
    source = """
        import subprocess
        from mlptools.launch.local import LocalRanks

        ranks = LocalRanks()
        try:
            with ranks.started([0], lambda rank: subprocess.Popen(["sleep", "1000"], start_new_session=True)):
                ranks.running[0]._waitpid_lock.acquire()  # as Popen.poll leaves it, if a handler raises just then
                raise SystemExit
        except SystemExit:
            print(open(f"/proc/{ranks.running[0].pid}/stat").read().split()[2])
    """
    assert succeeded(python(source)).stdout == "Z\n"
