"""Start the probe in this process. Each part waits for the job's own import of what it hooks into."""

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from mlptools.reproduce.probe import files, logs


@functools.cache
def start() -> None:
    """Hook into this process of a try. Further calls do nothing."""
    files.follow_files()
    logs.follow_stdout()
    _after_import("logging", logs.follow_logging)
    _after_import("torch", _follow_optimizers)


def _follow_optimizers() -> None:
    from mlptools.reproduce.probe import optimizers

    optimizers.follow()


def _after_import(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _ImportHook(name, action))


class _ImportHook:
    """Lets the other finders find a module, and acts once that has run."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action
        self._is_asking = False

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._is_asking:
            return None
        self._is_asking = True  # another hook may ask all finders too
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        finally:
            self._is_asking = False
        if spec and spec.loader:
            self._act_after(spec.loader)
        return spec

    def _act_after(self, loader: Any) -> None:
        run = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            run(module)
            if module.__name__ == self._name:  # a loader may serve several modules
                self._name = ""
                self._action()

        loader.exec_module = exec_module
