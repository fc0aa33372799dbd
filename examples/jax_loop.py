"""A JAX training loop inside a Run, which takes its rank, barriers and seed from jax.distributed.

    python examples/jax_loop.py 127.0.0.1:29555 2 0 & python examples/jax_loop.py 127.0.0.1:29555 2 1

The arguments are the coordinator's address, the number of processes, and this one's index.
"""

import sys

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import mlptools

BATCH_SIZE, LEARNING_RATE, TARGET_LOSS = 32, 0.1, 1e-3

address, processes, index = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(
    address, processes, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
by_rows = NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data"))


@jax.jit
def loss_of(weights, key):
    inputs = jax.lax.with_sharding_constraint(jax.random.normal(key, (BATCH_SIZE, 4)), by_rows)
    return jnp.mean((inputs @ weights - inputs @ jnp.arange(4.0)) ** 2)


@jax.jit
def step(weights, key):
    return weights - LEARNING_RATE * jax.grad(loss_of)(weights, key)


settings = {"global_batch_size": BATCH_SIZE, "opt_base_learning_rate": LEARNING_RATE}
with mlptools.Run("regression", division="open", hyperparameters=settings, check="off") as run:
    key, held_out = jax.random.split(jax.random.key(run.seed))  # the same in every process
    weights = jnp.zeros(4)
    run.start()
    for _ in range(20):
        with run.block():
            for _ in range(10):
                key, batch = jax.random.split(key)
                weights = step(weights, batch)
                run.advance(BATCH_SIZE)
            weights.block_until_ready()  # or the block would end while its work is still queued
        with run.evaluation():
            loss = float(loss_of(weights, held_out))
            run.accuracy(loss)  # for one of MLPerf's benchmarks, this returns whether the target is reached
        if loss <= TARGET_LOSS:
            break
    run.stop(success=loss <= TARGET_LOSS)
