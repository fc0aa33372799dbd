"""Logs as rank 1 before and after it imports JAX, whose processes are never joined."""

import importlib
import sys

import mlptools

mlptools.ssd_print(key="a")
assert "jax" not in sys.modules
jax = importlib.import_module("jax")
mlptools.ssd_print(key="b", sync=False)
assert mlptools.get_rank() == 1 and not jax._src.xla_bridge.backends_are_initialized()
