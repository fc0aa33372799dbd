"""What mlptools costs a running job: python -m benchmarks.jobs"""

import contextlib
import logging
import os
import tempfile
import time
import timeit
from pathlib import Path

import mlptools
from benchmarks.measure import in_turns, row


def logging_cost(scratch: Path) -> None:
    """Against an MLLogger that mlptools has not touched, with its own file and the same stdout."""
    os.environ["COMPLIANCE_FILE"] = str(scratch / "ours.log")
    calls, key, metadata = 5000, "eval_accuracy", {"samples_count": 12288}
    with open(scratch / "stdout", "w") as stdout, contextlib.redirect_stdout(stdout):
        from mlperf_logging.mllog.mllog import MLLogger

        ssd_print, plain = mlptools.ssd_print, logging.Logger("plain")
        plain.addHandler(logging.StreamHandler(stdout))
        plain.addHandler(logging.FileHandler(scratch / "theirs.log"))
        mllogger = MLLogger(plain)

        def ours() -> None:
            timeit.timeit(lambda: ssd_print(key=key, value=0.5, metadata=metadata, sync=False), number=calls)

        def theirs() -> None:
            timeit.timeit(lambda: mllogger.event(key=key, value=0.5, metadata=metadata), number=calls)

        on_rank_0 = in_turns(9, ours, theirs)
        os.environ.update(RANK="1", WORLD_SIZE="2")
        (elsewhere,) = in_turns(21, ours, least_seconds=0.2)
        del os.environ["RANK"], os.environ["WORLD_SIZE"]
    row("ssd_print(sync=False) beside mllogger.event", *(each / calls for each in on_rank_0), "3x")
    row("ssd_print(sync=False) on other ranks, before the group", elsewhere / calls)


def _time_barriers() -> list[float]:
    import torch.distributed

    calls, ours, theirs = 20, mlptools.barrier, torch.distributed.barrier
    times = in_turns(501, lambda: timeit.timeit(ours, number=calls), lambda: timeit.timeit(theirs, number=calls))
    mlptools.barrier()
    quiet, began = 100_000, time.process_time()
    if mlptools.get_rank():
        timeit.timeit(lambda: mlptools.ssd_print(key="k", value=1, sync=False), number=quiet)
    return [*(each / calls for each in times), (time.process_time() - began) / quiet]


def barriers() -> None:
    for ranks in (2, 4):
        times = mlptools.multi_proc_run(ranks, _time_barriers, config=mlptools.LaunchConfig(device="cpu"))
        if ranks == 2:
            row("ssd_print(sync=False) on other ranks, in a group", times[1][2])
        row(f"barrier() on {ranks} gloo ranks beside torch's", *times[0][:2], "0.91x")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        logging_cost(Path(name))
        barriers()


if __name__ == "__main__":
    main()
