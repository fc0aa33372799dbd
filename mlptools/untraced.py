"""Keep torch.compile out of the logger and the barrier."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(function: Function) -> Function:
    """Decorate a function as `torch.compiler.disable` does, but without importing the compiler, or torch."""
    disabled = None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal disabled
        if disabled is None and (dynamo := sys.modules.get("torch._dynamo")):
            dynamo.decorators.skip(call)  # or this wrapper would be compiled anew for each key
            disabled = dynamo.disable(function)
        return (disabled or function)(*args, **kwargs)

    vars(call)["_torchdynamo_disable"] = True
    return cast(Function, call)


def is_being_traced() -> bool:
    """Return whether torch.compile is tracing the caller, for code that does less there than break the graph."""
    return "torch._dynamo" in sys.modules and bool(sys.modules["torch"].compiler.is_compiling())
