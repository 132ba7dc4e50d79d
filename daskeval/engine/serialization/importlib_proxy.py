"""Replaces `importlib` in deserialized functions, since `import_module` bypasses `__import__`."""

import importlib.util
import sys
from types import ModuleType
from typing import Any


def import_module(name: str, package: str | None = None) -> ModuleType:
    """Import through the caller's own `__import__`, which knows its job's modules."""
    absolute_name = importlib.util.resolve_name(name, package)
    import_function = sys._getframe(1).f_builtins["__import__"]
    module: ModuleType = import_function(absolute_name, fromlist=("__name__",))
    return module


def substitute_proxy(value: Any) -> Any:
    """Return the replacement of `importlib` or its `import_module`, and any other value as is."""
    if value is importlib:
        return sys.modules[__name__]
    return import_module if value is importlib.import_module else value


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # With `__path__`, this module would pass for a package.
        raise AttributeError(name)
    return getattr(importlib, name)
