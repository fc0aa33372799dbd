"""With this folder on PYTHONPATH, every Python process starts with the devices that $SIMULATED_DEVICES names."""

import ctypes
import os

KIND, _, COUNT = os.environ["SIMULATED_DEVICES"].partition(":")
library = ctypes.CDLL(os.environ["SIMULATED_LIBRARY"], ctypes.RTLD_GLOBAL)
library.has_context.restype = ctypes.c_bool
library.install(KIND.encode(), int(COUNT))

import builds  # noqa: E402 (torch must come after the library)

builds.install(KIND)
