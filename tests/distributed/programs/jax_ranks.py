"""One of JAX's processes, which writes down what it sees: python jax_ranks.py FUNCTION ADDRESS SIZE INDEX."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

import jax
import llama
from loguru import logger

import mlptools

name, address, size, index = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
del sys.argv[1:]
seen = {}


def use_ranks_barriers_and_seeds():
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


def stop_a_run_with_work_queued():
    with llama.new_run(check="strict") as run:
        run.start()
        seen["seed"], seen["reached"] = run.seed, []
        for loss in (4.0, 3.2):
            with run.block():
                run.advance(jax.numpy.int32(12288))
            with run.evaluation():
                seen["reached"].append(run.accuracy(jax.numpy.float32(loss) if index else None))
        product = jax.jit(lambda x: jax.lax.fori_loop(0, 30, lambda _, y: y @ x, x))(jax.numpy.eye(500))
        run.stop()
        seen["ready"] = product.is_ready()


@contextlib.contextmanager
def noting_doom():
    try:
        yield
    except mlptools.DoomedRunError as error:
        seen["error"] = str(error)


def start_a_doomed_run():
    with noting_doom(), llama.new_run({"opt_name": "sgd"}) as run:
        run.start()


def log_a_doomed_start():
    with noting_doom():
        mlptools.ssd_print(key="init_stop")
        mlptools.ssd_print(key="run_start")


def be_late_until_it_is_said():
    said = Path("said")
    logger.add(lambda message: said.write_text(message))
    mlptools.barrier()
    for key in "ab":
        while index == 1 and not (said.exists() and f"key='{key}'" in said.read_text()):
            time.sleep(0.05)
        mlptools.ssd_print(key)


jax.distributed.initialize(
    address, size, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
globals()[name]()
Path(f"seen-{index}").write_text(json.dumps(seen))
