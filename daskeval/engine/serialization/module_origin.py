"""Classifies a module as local, whose code is pickled by value, or installed, pickled by name."""

import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

from daskeval.engine.serialization.lazy_imports import resolve_lazy_imports, resolve_lazy_submodules
from daskeval.engine.serialization.module_copies import Importer, ModuleCopy

_IGNORED_OPCODES = ("EXTENDED_ARG", "PUSH_NULL")
_IMMUTABLE_TYPE_FLAG = 1 << 8  # The flag of built-in types, not all of which can be imported.
_IMPORT_MACHINERY = {"__builtins__", "__loader__", "__spec__", "__cached__", "__file__"}


def get_top_level_package(module_name: str) -> str:
    return module_name.partition(".")[0]


def is_local(module_name: str | None) -> bool:
    """Return whether a module is the user's own: a script, a loose file or an editable install."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name is None or get_top_level_package(module_name) == "daskeval":
        return False
    return module_name == "__main__" or _is_local_path(module_name, _get_location(module))


def is_local_module(module: ModuleType) -> bool:
    """Like `is_local`, also for a copy and for a module that `sys.modules` no longer holds."""
    name = module.__name__
    return (
        isinstance(module, ModuleCopy)
        or name not in sys.modules
        or is_local(name)
        or (sys.modules[name] is not module and _is_local_path(name, _get_location(module)))
    )


def is_installed(obj: Any) -> bool:
    """Return whether a class or function is fully identified by its name and its package."""
    if is_local(obj.__module__) or obj.__module__ not in sys.modules:
        return False
    if isinstance(obj, type) and obj.__flags__ & _IMMUTABLE_TYPE_FLAG:
        return True
    attribute: Any = sys.modules[obj.__module__]
    for name in obj.__qualname__.split("."):
        attribute = getattr(attribute, name, None)
    return attribute is obj


def resolve_members(module: ModuleType) -> dict[str, Any]:
    """Return a module's members, after resolving its lazy imports."""
    resolve_lazy_imports(vars(module), list(vars(module)))
    resolve_lazy_submodules(module)
    return {k: v for k, v in vars(module).copy().items() if k not in _IMPORT_MACHINERY}


def resolve_globals(function: FunctionType) -> dict[str, Any]:
    """Return the globals that a function reads, after resolving their lazy imports."""
    namespace, names = function.__globals__, _list_global_names(function.__code__)
    resolve_lazy_imports(namespace, names)
    values = {name: namespace[name] for name in names if name in namespace}
    for value in values.values():
        if isinstance(value, ModuleType):
            resolve_lazy_submodules(value, list_names(function.__code__))
    return values


def list_names(code: CodeType) -> set[str]:
    """Return the names of the globals, attributes and modules that a code object uses."""
    return {name for nested_code in iter_code_objects(code) for name in nested_code.co_names}


def iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_code_objects(constant)


def find_local_imports(function: FunctionType) -> dict[str, ModuleType]:
    """Return, by name, the local modules that a function imports inside its body."""
    names = _list_imported_names(function.__code__, function.__globals__.get("__package__"))
    # mypy's cache drops the attribute `__builtins__`.
    if isinstance(importer := cast(Any, function).__builtins__.get("__import__"), Importer):
        return {name: importer.modules[name] for name in names if name in importer.modules}
    modules = {}
    for name in names:
        try:
            spec = importlib.util.find_spec(get_top_level_package(name))
            if spec is None:
                continue
            location = spec.origin or next(iter(spec.submodule_search_locations or []), None)
            if _is_local_path(get_top_level_package(name), location):
                modules[name] = importlib.import_module(name)
        except ImportError, ValueError:
            continue  # An optional import, or an attribute and not a module.
    return {name: module for name, module in modules.items() if is_local(name)}


@functools.cache
def get_distribution_name(package: str) -> str | None:
    """Return the name under which a top-level module was installed."""
    if package == "sklearn":
        return "scikit-learn"
    try:
        importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return next(iter(_get_distributions_by_package().get(package, [])), None)
    return package


@functools.cache
def get_installed_version(package: str) -> str | None:
    if package == "daskeval":  # The metadata of an editable install goes out of date.
        return str(sys.modules[package].__version__)
    distribution = get_distribution_name(package)
    return importlib.metadata.version(distribution) if distribution else None


@functools.cache
def hash_package_source(package: str) -> str:
    """Hash an imported package's Python files, which can change while its version does not."""
    members = vars(sys.modules[package])
    paths = [path for root in members.get("__path__", ()) for path in Path(root).rglob("*.py")]
    paths = paths or [Path(members.get("__file__") or "")]
    contents = (path.read_bytes() for path in sorted(paths) if path.is_file())
    return hashlib.sha256(b"".join(hashlib.sha256(data).digest() for data in contents)).hexdigest()


_get_distributions_by_package = functools.cache(importlib.metadata.packages_distributions)


@functools.lru_cache(maxsize=4096)
def _list_global_names(code: CodeType) -> frozenset[str]:
    instructions = chain.from_iterable(map(dis.get_instructions, iter_code_objects(code)))
    return frozenset(i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


@functools.lru_cache(maxsize=4096)
def _list_imported_names(code: CodeType, package: str | None) -> tuple[str, ...]:
    names: list[str] = []
    for nested_code in iter_code_objects(code):
        ops = [op for op in dis.get_instructions(nested_code) if op.opname not in _IGNORED_OPCODES]
        for first, second, third in zip(ops, ops[1:], ops[2:], strict=False):
            if third.opname == "IMPORT_NAME":
                name, members = "." * first.argval + third.argval, second.argval or ()
            elif second.opname == "LOAD_CONST" and _is_import_function(first):
                name, members = str(second.argval), ()
            else:
                continue
            with contextlib.suppress(ImportError):  # A relative import outside a package.
                parts = importlib.util.resolve_name(name, package).split(".")
                names += [".".join(parts[: end + 1]) for end in range(len(parts))]
                names += [".".join([*parts, member]) for member in members]
    return tuple(names)


def _is_import_function(instruction: dis.Instruction) -> bool:
    is_name = instruction.opname.startswith("LOAD_") and instruction.opname != "LOAD_CONST"
    return is_name and instruction.argval in ("import_module", "__import__")


def _get_location(module: ModuleType) -> str | None:
    members = getattr(module, "__dict__", {})
    return members.get("__file__") or next(iter(members.get("__path__", [])), None)


@functools.cache
def _is_local_path(module_name: str, location: str | None) -> bool:
    if not location or not Path(location).exists():
        return False
    path = Path(location).absolute()
    if any(path.is_relative_to(directory) for directory in _list_library_directories()):
        return False
    package = get_top_level_package(module_name)
    return not _is_compiled(package) and not _is_in_install_record(package, path)


@functools.cache
def _list_library_directories() -> list[Path]:
    paths = sysconfig.get_paths()
    directories = [paths[kind] for kind in ("stdlib", "platstdlib", "purelib", "platlib")]
    # On Windows the site directories include the environment's root, which may hold user code.
    sites = [path for path in site.getsitepackages() if path not in (sys.prefix, sys.exec_prefix)]
    return [Path(directory) for directory in [*directories, *sites, site.getusersitepackages()]]


def _is_compiled(package: str) -> bool:
    """Machine code cannot be pickled by value, so its package must be on the workers."""
    suffixes = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    return any(
        get_top_level_package(name) == package and (_get_location(module) or "").endswith(suffixes)
        for name, module in sys.modules.copy().items()
    )


def _is_in_install_record(package: str, path: Path) -> bool:
    """Return whether an installer put the package there, as ``pip install --target`` does."""
    roots = [str(p.parent) for p in (path, *path.parents) if p.name in (package, f"{package}.py")]
    records = (dist.read_text("RECORD") for dist in importlib.metadata.distributions(path=roots))
    prefixes = (f"{package}/", f"{package}.py,")
    return any(line.startswith(prefixes) for text in records for line in (text or "").splitlines())
