"""Describes, from outside mlptools, what a piece of code does to its process."""

import collections
import contextlib
import ctypes
import logging
import os
import signal
import sys
import threading
import types

import torch.distributed as dist
from mlperf_logging import mllog
from torch.nn.modules import module as nn_module

COLLECTIVES = ("barrier", "all_reduce", "broadcast", "all_gather", "all_gather_object", "broadcast_object_list")


def snapshot():
    """Return the parts of the process that a guest could change, each as a dict by name."""
    logger = mllog.get_mllogger()
    return {
        "attributes": _attributes() | {f"mllogger.{name}": value for name, value in vars(logger).items()},
        "signals": {number.name: _native_action(number) for number in signal.Signals},
        "streams": {str(number): os.readlink(f"/proc/self/fd/{number}") for number in range(3)},
        "files": {link: None for link in _links() if link.startswith("/") and not link.startswith(("/proc", "/dev"))},
        "handlers": {
            type(each).__name__: (each, each.level, list(each.filters), each.formatter, sorted(vars(each)))
            for each in (*logger.logger.handlers, *logging.root.handlers)
        },
        "hooks": {name: len(hooks) for name, hooks in vars(nn_module).items() if name.endswith("_hooks")},
        "threads": {each.name: None for each in threading.enumerate()},
        "variables": dict(os.environ),
    }


def changes(before, after):
    """Return the names that differ in each part. A module that was imported in between has changed no attribute."""
    found = {}
    for part, old in before.items():
        new = after[part]
        names = (
            old.keys() | new.keys() if part != "attributes" else {*old, *(n for n in new if n.startswith("mllogger."))}
        )
        differing = [name for name in names if name not in old or name not in new or not _is_same(old[name], new[name])]
        found |= {part: sorted(map(os.path.basename, differing))} if differing else {}
    return found


def packages_loaded():
    """Return the packages of mlptools that have been imported."""
    parts = (name.split(".") for name, each in sys.modules.items() if hasattr(each, "__path__"))
    return sorted(part[1] for part in parts if part[0] == "mlptools" and len(part) == 2)


def count_collectives():
    """Return a list that gets the name of each collective which mlptools calls from now on."""
    calls = []

    def counted(name, function):
        def call(*arguments, **options):
            if sys._getframe(1).f_globals["__name__"].startswith("mlptools."):
                calls.append(name)
            return function(*arguments, **options)

        return call

    for name in COLLECTIVES:
        setattr(dist, name, counted(name, getattr(dist, name)))
    return calls


class CountingStore(dist.Store):
    """A store that counts the requests for keys of mlptools'."""

    def __init__(self, store):
        super().__init__()
        self.requests = collections.Counter()
        self._store = store

    def _request(self, name, key, *arguments):
        self.requests[name] += "mlptools" in str(key)
        return getattr(self._store, name)(key, *arguments)


for _name in ("set", "get", "add", "append", "check", "compare_set", "delete_key", "wait"):
    setattr(CountingStore, _name, lambda self, *arguments, _name=_name: self._request(_name, *arguments))


def _attributes():
    """Return the functions and classes of every other library, and the methods of those classes."""
    found = {}
    for name, module in list(sys.modules.items()):
        if isinstance(module, types.ModuleType) and not name.startswith(("mlptools", "__m")):
            for attribute, value in list(vars(module).items()):
                if issubclass(type(value), type | types.FunctionType | types.BuiltinFunctionType):
                    found[f"{name}.{attribute}"] = value
                if issubclass(type(value), type) and value.__module__ == name:
                    methods = (each for each in vars(value).items() if type(each[1]) is types.FunctionType)
                    found |= {f"{name}.{attribute}.{method}": function for method, function in methods}
    return found | {f"sys.{name}": getattr(sys, name) for name in ("stdout", "stderr", "stdin")}


def _native_action(number):
    """Return a signal's handler as the kernel has it, which Python's own record may not show."""
    action = (ctypes.c_void_p * 32)()
    ctypes.CDLL(None).sigaction(int(number), None, action)
    return action[0], signal.getsignal(number)


def _links():
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            yield os.readlink(f"/proc/self/fd/{name}")


def _is_same(one, other):
    return one is other or (type(one) in (tuple, str, int) and one == other)
