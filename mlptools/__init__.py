"""Log, launch, check and score MLPerf Training runs.

The names below and `mlptools.integrations` are the public interface. Each name is imported at its first use, so
that importing the package costs nothing and checking a log never loads torch.
"""

import importlib
from typing import TYPE_CHECKING

from mlptools.version import __version__ as __version__

if TYPE_CHECKING:
    from mlptools.analysis.compare import compare_runs
    from mlptools.check.findings import Finding
    from mlptools.check.log import LogResult, check_log
    from mlptools.distributed.ranks import get_local_rank, get_local_size, get_rank, get_world_size, is_main_process
    from mlptools.distributed.seed_choice import broadcast_seeds
    from mlptools.distributed.seeds import seed_everything, seed_worker
    from mlptools.distributed.setup import cleanup_dist, setup_dist
    from mlptools.distributed.sync import barrier
    from mlptools.errors import CheckError, DistError, DoomedRunError, LaunchError, MlptoolsError
    from mlptools.host.binding import bind_cores_for_best_perf
    from mlptools.host.nccl import configure_nccl
    from mlptools.host.process import configure_module, configure_omp
    from mlptools.launch.config import LaunchConfig
    from mlptools.launch.job import multi_proc_run
    from mlptools.logger.attach import attach
    from mlptools.logger.early_check import check_so_far
    from mlptools.logger.events import mllog_const, ssd_print
    from mlptools.logger.mllogger import mllogger
    from mlptools.records.reader import read_log
    from mlptools.records.record import Record
    from mlptools.run.run import Run
    from mlptools.run.settings_for import settings_for
    from mlptools.runlog.model import RunLog, read_run
    from mlptools.submission.check_folders import check_submission
    from mlptools.submission.score.folders import score_results

_NAMES_BY_MODULE = {
    "analysis.compare": "compare_runs",
    "check.findings": "Finding",
    "check.log": "LogResult check_log",
    "distributed.setup": "cleanup_dist setup_dist",
    "distributed.ranks": "get_local_rank get_local_size get_rank get_world_size is_main_process",
    "distributed.seed_choice": "broadcast_seeds",
    "distributed.seeds": "seed_everything seed_worker",
    "distributed.sync": "barrier",
    "errors": "CheckError DistError DoomedRunError LaunchError MlptoolsError",
    "host.binding": "bind_cores_for_best_perf",
    "host.nccl": "configure_nccl",
    "host.process": "configure_module configure_omp",
    "launch.config": "LaunchConfig",
    "launch.job": "multi_proc_run",
    "logger.attach": "attach",
    "logger.events": "mllog_const ssd_print",
    "logger.mllogger": "mllogger",
    "logger.early_check": "check_so_far",
    "run.run": "Run",
    "run.settings_for": "settings_for",
    "records.reader": "read_log",
    "records.record": "Record",
    "runlog.model": "RunLog read_run",
    "submission.check_folders": "check_submission",
    "submission.score.folders": "score_results",
}

__all__ = [
    "CheckError",
    "DistError",
    "DoomedRunError",
    "Finding",
    "LaunchConfig",
    "LaunchError",
    "LogResult",
    "MlptoolsError",
    "Record",
    "Run",
    "RunLog",
    "attach",
    "barrier",
    "bind_cores_for_best_perf",
    "broadcast_seeds",
    "check_log",
    "check_so_far",
    "check_submission",
    "cleanup_dist",
    "compare_runs",
    "configure_module",
    "configure_nccl",
    "configure_omp",
    "get_local_rank",
    "get_local_size",
    "get_rank",
    "get_world_size",
    "is_main_process",
    "mllog_const",
    "mllogger",
    "multi_proc_run",
    "read_log",
    "read_run",
    "score_results",
    "seed_everything",
    "seed_worker",
    "settings_for",
    "setup_dist",
    "ssd_print",
]

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any name

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                globals()[name] = getattr(importlib.import_module(f"mlptools.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'mlptools' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
