"""Copies of the user's modules, which a deserialized function imports without `sys.modules`.

Jobs share a worker's `sys.modules`, so two users' `helpers` would collide there. Each copied
function gets its own `__builtins__` instead, whose `__import__` returns that job's modules.
"""

import builtins
import importlib.util
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from daskeval.engine.serialization.importlib_proxy import substitute_proxy

# The attribute of a copy that maps each name that could not be pickled to the reason.
OMITTED_MEMBERS = "__daskeval_omitted__"


class ModuleCopy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if cause := vars(self).get(OMITTED_MEMBERS, {}).get(name):
            raise TypeError(f"{self.__name__}.{name} could not be sent to the worker: {cause}")
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class Importer:
    """An `__import__` that serves `modules`, and leaves other packages to the built-in one."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}

    def add_modules(self, modules: Mapping[str, ModuleType]) -> None:
        self.modules.update(modules)
        for name, module in modules.items():
            # A package may have been copied before its submodule was imported.
            parent, _, child = name.rpartition(".")
            if parent in modules:
                vars(modules[parent]).setdefault(child, module)

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        absolute_name = importlib.util.resolve_name(
            "." * level + name, (globals or {}).get("__package__")
        )
        package = absolute_name.partition(".")[0]
        # C code, such as pickle's, passes a list and then reads the module from `sys.modules`.
        if package not in self.modules or isinstance(fromlist, list):
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            return substitute_proxy(module)
        if absolute_name not in self.modules:
            raise ModuleNotFoundError(f"No module named {absolute_name!r}", name=absolute_name)
        return self.modules[absolute_name if fromlist else package]
