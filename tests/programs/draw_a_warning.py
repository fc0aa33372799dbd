"""Sets loguru up as the argument says, draws one warning from mlptools, and then gives a message of its own."""

import sys

from loguru import logger

import mlptools

exec(sys.argv[1])
before = repr(logger)
mlptools.ssd_print("odd", {1})
assert repr(logger) == before
logger.error("mine")
