"""Content hashes for checkpoint keys: equal in every process, and different for unequal objects.

A pickle's bytes depend on object identity, set order, memory layout and file names. Like pickle,
`dask.tokenize` and `joblib.hash` identify an importable function by name, so edited code would
match stale entries.
"""

import functools
import hashlib
import sys
from annotationlib import ForwardRef
from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import scipy.sparse as sp

from daskeval.engine.serialization import module_origin
from daskeval.engine.serialization.lazy_imports import LAZY_IMPORT_TYPE, reduce_lazy_import
from daskeval.engine.serialization.pickling import CachedFunction, get_pickling_error

_CELLS_PER_BLOCK = 2**20
# Large libraries whose version identifies their source, which is too slow to read in each worker.
_VERSIONED_PACKAGES = {"numpy", "pandas", "pyarrow", "scipy", "sklearn"}
_ATOMIC_TYPES = (type(None), bool, int, float, complex, str, type(...), type(NotImplemented))
# Python sets these lazily as a class is used, or they only record its source location.
_IGNORED_ATTRIBUTES = {
    "__annotate_func__",
    "__annotations__",
    "__annotations_cache__",
    "__dict__",
    "__firstlineno__",
    "__slotnames__",
    "__warningregistry__",
    "__weakref__",
    "__path__",
    "_abc_impl",
    "_stop_words_id",  # A memory address, which scikit-learn's vectorizers store.
}


def compute_content_hash(obj: object) -> str:
    """Hash data, settings or a model, with the user's own code and the globals that it reads.

    Installed code is identified by its name, and by its package's version and source files.
    """
    try:
        return _Hasher().hash_object(obj).hex()
    except (TypeError, RecursionError) as error:
        raise TypeError(
            "checkpoint= needs data, models and metrics whose content can be hashed, to detect "
            f"changes, but: {error}. Keep open files, locks and connections out of "
            "attributes, or run without a checkpoint."
        ) from error


def get_package_versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the version of each installed top-level module, in name order."""
    versions = {name: module_origin.get_installed_version(name) for name in sorted(packages)}
    return {package: version for package, version in versions.items() if version}


class _Hasher:
    def __init__(self, parent: _Hasher | None = None) -> None:
        """An inner hasher reads the memo of `outer`, and does not write to it."""
        # Each object is referenced, so that its id is not reused.
        self._memo: MutableMapping[int, tuple[object, bytes]] = (
            ChainMap({}, parent._memo) if parent else {}
        )
        self._depth: int = parent._depth if parent else 0
        self._in_globals: bool = parent._in_globals if parent else False

    def hash_object(self, obj: Any) -> bytes:
        obj_type = type(obj)
        if obj_type in _ATOMIC_TYPES:
            return hashlib.sha256(ascii(obj).encode()).digest()
        if id(obj) not in self._memo:
            # The hash of a reference cycle back to this object.
            self._memo[id(obj)] = obj, self.hash_object(f"cycle {self._depth}")
            self._depth += 1
            sha256 = hashlib.sha256(f"{obj_type.__name__}:".encode())
            was_in_globals = self._in_globals
            self._in_globals |= obj_type is _Globals
            for part in self._get_parts(obj):
                sha256.update(self.hash_object(part) if type(part) is not _Digest else part)
            self._in_globals = was_in_globals
            self._depth -= 1
            self._memo[id(obj)] = obj, sha256.digest()
        return self._memo[id(obj)][1]

    def _get_parts(self, obj: Any) -> Iterable[Any]:
        obj_type = type(obj)
        if obj_type in (bytes, bytearray):
            return [_hash_bytes(obj)]
        if obj_type in (list, tuple):
            return obj  # type: ignore[no-any-return]
        if obj_type in (dict, MappingProxyType, _Globals):
            return [part for pair in obj.items() for part in pair]
        if obj_type in (set, frozenset):
            return sorted(_Digest(_Hasher(self).hash_object(member)) for member in obj)
        if obj_type in (np.ndarray, np.memmap):
            return _iter_array_parts(obj)
        if isinstance(obj, pd.DataFrame):
            return [obj.columns, obj.index, *(self._hash_column(c) for _, c in obj.items())]
        if isinstance(obj, pd.Series):
            return [obj.name, obj.index, self._hash_column(obj)]
        if isinstance(obj, pd.RangeIndex):
            return [obj.name, obj.start, obj.stop, obj.step]
        if isinstance(obj, pd.Index):
            return [list(obj.names), self._hash_column(obj.to_flat_index())]
        if sp.issparse(obj):
            csr_matrix = obj.tocsr()
            return [obj.shape, csr_matrix.data, csr_matrix.indices, csr_matrix.indptr]
        return _get_code_parts(obj) or _get_object_parts(obj, self._in_globals)

    def _hash_column(self, column: pd.Series | pd.Index) -> _Digest:
        # A separate hasher, so that converted copies are freed column by column.
        return _Digest(_Hasher(self).hash_object(_get_column_parts(column)))


class _Digest(bytes):
    """A part that has been hashed already."""


class _Globals(dict[str, Any]):
    """Module-level values, among which a lock or a connection is hashed by its type alone."""


def _create_globals(values: dict[str, Any]) -> _Globals:
    members = _filter_members(values)
    return _Globals({k: type(v) if _is_resource(v) else v for k, v in members.items()})


def _is_resource(value: Any) -> bool:
    """A library's unpicklable object, such as a thread pool, has another state in each process."""
    obj_type = type(value)
    contains_code = isinstance(value, type) or obj_type.__module__ in ("builtins", "functools")
    is_library_object = not contains_code and module_origin.is_installed(obj_type)
    return is_library_object and get_pickling_error(value) is not None


def _hash_bytes(data: Any) -> _Digest:
    return _Digest(hashlib.sha256(data).digest())


def _get_column_parts(column: pd.Series | pd.Index) -> list[Any]:
    dtype, values = column.dtype, column.array
    if isinstance(dtype, np.dtype):
        return [column.to_numpy()]
    if isinstance(dtype, pd.CategoricalDtype):
        return ["category", dtype.categories, dtype.ordered, values.codes]
    if hasattr(values, "asi8"):
        return [str(dtype), values.asi8]
    is_missing = np.asarray(values.isna())
    return [str(dtype), is_missing, np.asarray(values[~is_missing])]


def _iter_array_parts(array: Any) -> Iterator[Any]:
    yield from (str(array.dtype), array.shape)
    if array.dtype.names:  # By field, since the padding between fields is uninitialized.
        yield from (array[name] for name in array.dtype.names)
        return
    array = np.atleast_1d(array)
    rows_per_block = max(1, _CELLS_PER_BLOCK * len(array) // max(1, array.size))
    for start in range(0, len(array), rows_per_block):
        block = array[start : start + rows_per_block].ravel()
        if array.dtype.kind not in "OT":
            yield _hash_bytes(block.view(np.uint8))
        elif set(map(type, cells := block.tolist())).issubset(_ATOMIC_TYPES):
            yield _hash_bytes(ascii(cells).encode())
        else:
            yield cells


def _get_code_parts(obj: Any) -> list[Any] | None:
    """Return the parts of a module, class or function, and None for anything else."""
    if isinstance(obj, ModuleType):
        if module_origin.is_local_module(obj):
            return [obj.__name__, _create_globals(module_origin.resolve_members(obj))]
        return _identify_installed_module(obj.__name__)
    if isinstance(obj, CodeType):
        names = obj.co_names, obj.co_varnames, obj.co_freevars, obj.co_cellvars
        counts = obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount, obj.co_flags
        return [obj.co_code, obj.co_consts, obj.co_exceptiontable, names, counts]
    if isinstance(obj, LAZY_IMPORT_TYPE):
        return list(reduce_lazy_import(obj))
    if isinstance(obj, ForwardRef):
        return [obj.__forward_arg__]
    if isinstance(obj, functools.cached_property):
        return [obj.func]
    if not isinstance(obj, type | FunctionType | CachedFunction):
        # A numba function pickles with a random ID.
        return [obj.py_func] if type(obj).__module__ == "numba.core.registry" else None
    if module_origin.is_installed(obj):
        return [obj.__qualname__, *_identify_installed_module(obj.__module__)]
    if isinstance(obj, type):
        return [obj.__qualname__, type(obj), obj.__bases__, _filter_members(vars(obj))]
    return _get_function_parts(obj) if isinstance(obj, FunctionType) else [obj.__wrapped__]


def _get_function_parts(function: FunctionType) -> list[Any]:
    return [
        function.__name__,
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        function.__closure__,
        _filter_members(vars(function)),
        _create_globals(module_origin.resolve_globals(function)),
        module_origin.find_local_imports(function),
    ]


def _identify_installed_module(module_name: str) -> list[Any]:
    package = module_origin.get_top_level_package(module_name)
    if package in sys.stdlib_module_names:
        return [module_name]
    is_versioned = package in _VERSIONED_PACKAGES or package not in sys.modules
    source_hash = None if is_versioned else module_origin.hash_package_source(package)
    return [module_name, module_origin.get_installed_version(package), source_hash]


def _filter_members(members: Any) -> dict[str, Any]:
    return {name: members[name] for name in sorted(members) if name not in _IGNORED_ATTRIBUTES}


def _get_object_parts(obj: Any, in_globals: bool) -> list[Any]:
    """Return the values from which pickle would rebuild the object."""
    if hasattr(type(obj), "__dask_graph__"):
        raise TypeError(f"a Dask {type(obj).__name__} is lazy, and does not contain its rows")
    reducer = cloudpickle.Pickler.dispatch_table.get(type(obj))
    try:
        reduce_value = reducer(obj) if reducer else obj.__reduce_ex__(4)
    except Exception as error:
        if in_globals:
            return [type(obj)]
        raise TypeError(error) from error
    if isinstance(reduce_value, str):
        module_name = getattr(obj, "__module__", None) or "builtins"
        return [reduce_value, *_identify_installed_module(module_name)]
    constructor, arguments, state, items, pairs = (*reduce_value, None, None, None)[:5]
    if type(state) is dict and all(isinstance(name, str) for name in state):
        state = _filter_members(_drop_runtime_statistics(state))
    return [constructor, arguments, state, list(items or ()), list(pairs or ())]


def _drop_runtime_statistics(state: dict[str, Any]) -> dict[str, Any]:
    """A fitted search records its times, and a nearest-neighbour tree counts its queries."""
    if "_fit_X" in state and "_tree" in state:
        return {**state, "_tree": None}
    if not isinstance(state.get("cv_results_"), dict):
        return state
    results = {k: v for k, v in state["cv_results_"].items() if not k.endswith("_time")}
    return {**state, "cv_results_": results, "refit_time_": None}
