"""Pickles models and metrics so that they load on workers which share no files with the client.

Installed packages are pickled by name. Code from a notebook, a script, a local module or an
editable install is pickled by value. `cloudpickle.register_pickle_by_value` is not used, since its
registry is process-wide and other threads read it. `sys.modules` is not modified either.
"""

import builtins
import functools
import io
import pickle
import sys
import threading
import weakref
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
from cloudpickle.cloudpickle import _class_setstate, _dynamic_class_reduce, _function_setstate

from daskeval.engine.serialization import module_origin
from daskeval.engine.serialization.importlib_proxy import substitute_proxy
from daskeval.engine.serialization.lazy_imports import LAZY_IMPORT_TYPE, reduce_lazy_import
from daskeval.engine.serialization.module_copies import OMITTED_MEMBERS, Importer, ModuleCopy

CachedFunction = type(functools.cache(len))
_LOCK_TYPES = (type(threading.Lock()), type(threading.RLock()))
# Classes that were defined in this process, and those that were unpickled from another.
_original_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_copied_classes: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class SerializedValue:
    """An object's bytes, and the top-level installed modules needed to load them."""

    data: bytes
    packages: set[str]


def pickle_value(
    obj: object, buffer_callback: Callable[[Any], None] | None = None
) -> SerializedValue:
    """Serialize an object with the user's own code, or raise a TypeError that says why not."""
    stream = io.BytesIO()
    pickler = _Pickler(stream, buffer_callback)
    try:
        pickler.dump(obj)
        if pickler.omitted:
            _check_omitted_members(obj, pickler.omitted)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        name = getattr(obj, "__name__", type(obj).__name__)
        raise TypeError(
            f"Models and metrics must be picklable to reach the workers, and this {name} is not: "
            f"{error}. Open files, locks and connections where they are used, and do not keep "
            "them in attributes or globals."
        ) from error
    return SerializedValue(stream.getvalue(), pickler.list_packages())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: Any, buffer_callback: Callable[[Any], None] | None = None) -> None:
        super().__init__(stream, protocol=5, buffer_callback=buffer_callback)
        # Why each member of a local module was omitted, by (module name, member name).
        self.omitted: dict[tuple[str, str], str] = {}
        self._modules: set[str] = set()
        self._global_locks: set[Any] = set()

    def list_packages(self) -> set[str]:
        installed_modules = (name for name in self._modules if not module_origin.is_local(name))
        packages = set(map(module_origin.get_top_level_package, installed_modules))
        return {name for name in packages if name in sys.modules} - sys.stdlib_module_names

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            return self._reduce_module(obj)
        if isinstance(obj, type):
            return self._reduce_class(obj)
        if isinstance(obj, FunctionType):
            return self._reduce_function(obj)
        if isinstance(obj, CachedFunction) and not module_origin.is_installed(obj):
            return _recreate_cached_function, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, ForwardRef):  # It holds all its module's globals.
            return str, (obj.__forward_arg__,)
        if isinstance(obj, LAZY_IMPORT_TYPE):
            return reduce_lazy_import(obj)
        if type(obj) in _LOCK_TYPES and obj in self._global_locks:
            return type(obj), ()  # Importing its module in another process would make a new one.
        return NotImplemented

    def register_locks(self, global_values: Iterable[Any]) -> None:
        self._global_locks.update(value for value in global_values if type(value) in _LOCK_TYPES)

    def _reduce_module(self, module: ModuleType) -> Any:
        self._modules.add(module.__name__)
        if not module_origin.is_local_module(module):
            return NotImplemented
        members = module_origin.resolve_members(module)
        self.register_locks(members.values())
        omitted_members = {k: cause for k, v in members.items() if (cause := get_pickling_error(v))}
        self.omitted |= {(module.__name__, name): cause for name, cause in omitted_members.items()}
        members = {name: value for name, value in members.items() if name not in omitted_members}
        members[OMITTED_MEMBERS] = members.get(OMITTED_MEMBERS, {}) | omitted_members
        # The members come after the module, so that modules may import each other.
        return ModuleCopy, (module.__name__,), members

    def _reduce_class(self, cls: type) -> Any:
        is_local_class = module_origin.is_local(cls.__module__)
        reduce_value = (
            _dynamic_class_reduce(cls) if is_local_class else super().reducer_override(cls)
        )
        if reduce_value is NotImplemented:
            self._modules.add(cls.__module__)
        elif reduce_value[-1] is _class_setstate:
            constructor, (*class_arguments, tracking_id, extra_state), members = reduce_value[:3]
            token = _copied_classes.get(cls, tracking_id)
            if cls not in _copied_classes:
                _original_classes[token] = cls
            # Exceptions and enums must keep their identity after a round trip. Any other class is
            # recreated, or two jobs would share one class, and the later job's globals.
            shared_tracking_id = tracking_id if issubclass(cls, BaseException | Enum) else None
            arguments = token, constructor, (*class_arguments, shared_tracking_id, extra_state)
            return _create_class, arguments, members, None, None, _set_class_state
        return reduce_value

    def _dynamic_function_reduce(self, function: FunctionType) -> Any:
        self.register_locks(module_origin.resolve_globals(function).values())
        imports = module_origin.find_local_imports(function)
        try:
            reduce_value = super()._dynamic_function_reduce(function)
        except NameError, ImportError:  # An annotation names what only type checkers import.
            reduce_value = super()._dynamic_function_reduce(_stringify_annotations(function))
        return (
            _create_function,
            reduce_value[1],
            (reduce_value[2], imports),
            None,
            None,
            _set_function_state,
        )

    def _reduce_function(self, function: FunctionType) -> Any:
        if module_origin.is_local(function.__module__):
            return self._dynamic_function_reduce(function)
        reduce_value = super().reducer_override(function)
        if reduce_value is NotImplemented:
            self._modules.add(function.__module__ or "builtins")
        return reduce_value


class _DryRunPickler(_Pickler):
    """Pickles an object and discards the bytes, without following it into modules."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=lambda data: None))
        self.functions: list[FunctionType] = []

    def _reduce_module(self, module: ModuleType) -> Any:
        return str, ()

    def _dynamic_function_reduce(self, function: FunctionType) -> Any:
        self.functions.append(function)
        return super()._dynamic_function_reduce(function)


def _stringify_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        argdefs=function.__defaults__,
        closure=function.__closure__,
        kwdefaults=function.__kwdefaults__,
    )
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    copy.__annotations__ = get_annotations(function, format=Format.STRING)
    return copy


def get_pickling_error(member: object) -> str | None:
    """Return why a module-level value cannot be pickled, or None."""
    pickler = _DryRunPickler()
    pickler.register_locks([member])
    try:
        pickler.dump(member)
    except Exception as error:
        return str(error) or type(error).__name__
    return None


def _check_omitted_members(obj: object, omitted_members: dict[tuple[str, str], str]) -> None:
    """Raise if the object's own code references an omitted member of a module."""
    pickler = _DryRunPickler()
    pickler.dump(obj)
    for function in pickler.functions:
        global_values = module_origin.resolve_globals(function).values()
        modules = [value for value in global_values if isinstance(value, ModuleType)]
        modules += module_origin.find_local_imports(function).values()
        packages = {module_origin.get_top_level_package(module.__name__) for module in modules}
        used_names = module_origin.list_names(function.__code__)
        for (module_name, name), cause in omitted_members.items():
            if module_origin.get_top_level_package(module_name) in packages and name in used_names:
                raise TypeError(f"{function.__qualname__} uses {module_name}.{name}: {cause}")


def _create_function(code: CodeType, namespace: dict[str, Any], *arguments: Any) -> FunctionType:
    # The functions of one module share `namespace`.
    if "__builtins__" not in namespace:
        namespace["__builtins__"] = vars(builtins) | {"__import__": Importer()}
    return FunctionType(code, namespace, *arguments)


def _set_function_state(function: Any, state: tuple[Any, dict[str, ModuleType]]) -> None:
    global_values = state[0][1]["__globals__"]
    global_values.update({name: substitute_proxy(value) for name, value in global_values.items()})
    _function_setstate(function, state[0])
    # cloudpickle has just replaced them, and nested functions take theirs from the globals.
    function.__globals__["__builtins__"] = function.__builtins__
    function.__builtins__["__import__"].add_modules(state[1])


def _create_class(token: str, constructor: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    if (cls := _original_classes.get(token)) is None:
        cls = constructor(*arguments)
        _copied_classes[cls] = token
    return cls


def _set_class_state(cls: type, members: Any) -> None:
    # The user's own class keeps its methods: copies would no longer see their module's globals.
    if cls in _copied_classes:
        _class_setstate(cls, members)


def _recreate_cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
