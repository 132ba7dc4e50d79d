"""Resolves Python 3.15's `lazy import` objects, which can be neither pickled nor hashed."""

import builtins
import contextlib
import functools
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

# Python 3.14 has no such type, and nothing is an instance of an empty tuple.
LAZY_IMPORT_TYPE: Any = getattr(types, "LazyImportType", ())


def resolve_lazy_imports(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Bind these names as their first use would. One whose import fails stays lazy."""
    for name in names:
        if isinstance(value := namespace.get(name), LAZY_IMPORT_TYPE):
            with contextlib.suppress(Exception):
                namespace[name] = value.resolve()


def resolve_lazy_submodules(
    package: types.ModuleType, attribute_names: Collection[str] | None = None
) -> None:
    """Load what `lazy import package.a.b` left pending, if `attribute_names` has `a` and `b`."""
    prefix = f"{package.__name__}."
    lazy_modules = tuple(getattr(sys, "lazy_modules", ()))
    for name in (name for name in lazy_modules if name.startswith(prefix)):
        path = name.removeprefix(prefix).split(".")
        if attribute_names is None or all(part in attribute_names for part in path):
            with contextlib.suppress(Exception):
                functools.reduce(getattr, path, package)


def reduce_lazy_import(lazy_import: Any) -> tuple[Any, ...]:
    """Return a reduce value. A failing import still raises only where the name is used."""
    try:
        return _return_value, (lazy_import.resolve(),)
    except Exception as error:
        error_type = ModuleNotFoundError if isinstance(error, ModuleNotFoundError) else ImportError
        return _create_failing_import, (error_type, str(error))


def _return_value(value: Any) -> Any:
    return value


def _create_failing_import(error_type: type[ImportError], message: str) -> Any:
    def raise_error(*arguments: Any) -> None:
        raise error_type(message)

    namespace = {"__name__": __name__, "__builtins__": vars(builtins) | {"__import__": raise_error}}
    exec("lazy import unavailable", namespace)
    return namespace["unavailable"]
