"""A script written for mlperf-common, with only its import changed: python examples/common_wrapper.py"""

import secrets

import torch
from toy_model import SAMPLES_BETWEEN_EVALUATIONS, SETTINGS, Toy

from mlptools import cleanup_dist, setup_dist
from mlptools.integrations.mlperf_common import MLLoggerWrapper, PyTCommunicationHandler

mllogger = MLLoggerWrapper(PyTCommunicationHandler(), value=None)
constants = mllogger.constants

mllogger.event(key=constants.CACHE_CLEAR, value=False)  # a real job script flushes the cache, and logs this
mllogger.start(key=constants.INIT_START, unique=False)
setup_dist(device="cpu")  # or the script's own init_process_group
mllogger.mlperf_submission_log("llama31_8b")
mllogger.event(key=constants.SEED, value=torch.manual_seed(secrets.randbits(31)).initial_seed())
model = Toy()
group = model.optimizer.param_groups[0]
optimizer_settings = {
    "opt_name": "adamw",
    "opt_base_learning_rate": group["lr"],
    "opt_adamw_beta_1": group["betas"][0],
    "opt_adamw_beta_2": group["betas"][1],
    "opt_adamw_epsilon": group["eps"],
    "opt_adamw_weight_decay": group["weight_decay"],
}
for key, value in (SETTINGS | optimizer_settings).items():
    mllogger.event(key=key, value=value)
mllogger.log_init_stop_run_start()

for block in (1, 2):
    progress = {constants.SAMPLES_COUNT: block * SAMPLES_BETWEEN_EVALUATIONS}
    mllogger.start(key=constants.BLOCK_START, metadata={constants.SAMPLES_COUNT: SAMPLES_BETWEEN_EVALUATIONS})
    model.train_block()
    mllogger.end(key=constants.BLOCK_STOP, metadata=progress)
    mllogger.event(key=constants.EVAL_ACCURACY, value=model.loss(), metadata=progress)
mllogger.log_run_stop(status=constants.SUCCESS if model.loss() <= 3.3 else constants.ABORTED)
cleanup_dist()
