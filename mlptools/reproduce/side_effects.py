"""Tell whether a copy of a script's own sampler can run without touching anything outside itself.

A copy shares its code's globals and closures, through which it could draw from a generator that training uses, read
samples, or wait for other ranks.
"""

import argparse
import dis
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

_LIBRARIES = {"torch", "torchdata", "numpy", "accelerate", "transformers", "mlptools", *sys.stdlib_module_names}
_LIBRARIES |= {"lightning", "lightning_fabric", "pytorch_lightning"}
_COLLECTIVE = re.compile("broadcast|gather|scatter|all_reduce|all_to_all|barrier|^i?(send|recv)")
_CONSTANTS = (type(None), int, float, str, bytes, range, argparse.Namespace)


def is_contained(sampler: Any) -> bool:
    """Tell whether all the code of a sampler, and of its attributes, keeps to what a deep copy replaces."""
    seen: set[int] = set()
    attributes = getattr(sampler, "__dict__", {})
    parts = [each for name, each in attributes.items() if name not in ("dataset", "data_source")]  # which are replaced
    return all(_is_harmless(each if _is_code(each) else type(each), seen) for each in (sampler, *parts))


def _is_code(value: Any) -> bool:
    """Tell whether a value is, or may wrap, code that a deep copy shares with the original."""
    return callable(value) or isinstance(value, types.ModuleType)


def _is_harmless(shared: Any, seen: set[int]) -> bool:
    """Tell whether something that the copy shares with the original holds no state, and reaches none."""
    if (
        id(shared) in seen
        or isinstance(shared, _CONSTANTS)
        or type(shared).__module__ in ("mlptools.logger.run", "typing")
    ):
        return True
    seen.add(id(shared))
    if isinstance(shared, types.ModuleType):
        return shared.__name__.partition(".")[0] in _LIBRARIES
    is_definition = isinstance(shared, type | types.FunctionType | types.BuiltinFunctionType)
    if is_definition and str(shared.__module__).partition(".")[0] in _LIBRARIES:
        return True
    if isinstance(shared, type):
        own = [each for name, each in vars(shared).items() if not name.startswith(("__", "_abc")) or callable(each)]
        return all(
            _is_harmless(each, seen) for each in (*shared.__bases__, *own) if each is not vars(shared).get("__init__")
        )
    if isinstance(shared, property | staticmethod | classmethod):
        return _is_harmless(shared.fget if isinstance(shared, property) else shared.__func__, seen)
    if isinstance(shared, tuple):
        return all(_is_harmless(each, seen) for each in shared)
    return isinstance(shared, types.FunctionType) and _keeps_to_itself(shared, seen)


def _keeps_to_itself(function: types.FunctionType, seen: set[int]) -> bool:
    reached = [*(cell.cell_contents for cell in function.__closure__ or ()), *(function.__defaults__ or ())]
    for instruction in _instructions(function.__code__):
        is_name = instruction.opcode in dis.hasname
        if instruction.opname == "STORE_GLOBAL" or (is_name and _COLLECTIVE.search(instruction.argval)):
            return False
        if instruction.opname == "LOAD_GLOBAL":
            reached.append(function.__globals__.get(instruction.argval))  # None for a built-in
    return all(_is_harmless(each, seen) for each in reached)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
