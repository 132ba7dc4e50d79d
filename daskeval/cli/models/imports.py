"""Imports the user's model code, keeping same-named modules of different directories distinct.

The first directory goes on ``sys.path``, as for a script. Any further one, or one that would
shadow another module, becomes a uniquely named package. The import statements in its files are
compiled to refer to that package, so they also hold inside functions and on workers.
"""

import ast
import hashlib
import importlib
import importlib.util
import os
import pkgutil
import site
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from daskeval.cli.models.import_rewriting import ImportQualifier

_PACKAGE_PREFIX = "_daskeval_"
_scopes: dict[tuple[str, ...], ImportScope] = {}


class ImportScope:
    """The modules of some directories, under their own names."""

    def __init__(self, directories: tuple[str, ...]) -> None:
        self.directories = directories
        # The entries that this scope and its modules have added to sys.path.
        self.added_paths: list[str] = []

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Resolve imports, including those of an unpickler, in this scope's directories."""
        previous_paths = set(sys.path)
        sys.path[:0] = [path for path in self.directories if path not in previous_paths]
        try:
            yield
        finally:
            self.added_paths += [path for path in sys.path if path not in previous_paths]

    def import_module(self, name: str) -> ModuleType:
        return importlib.import_module(name)

    def import_file(self, path: str) -> ModuleType:
        """Import by location: a package or another module may have the file's name."""
        name = self.qualify_name(os.path.basename(path).removesuffix(".py").replace(".", "_"))
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin != path:
            name = f"{name}_file"
            if name not in sys.modules:
                self._execute_file(name, path)
        return importlib.import_module(name)

    def qualify_name(self, name: str) -> str:
        return name

    def create_loader(self, name: str, path: str) -> SourceFileLoader:
        return SourceFileLoader(name, path)

    def _execute_file(self, name: str, path: str) -> None:
        loader: Any = self.create_loader(name, path)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise


class PackageScope(ImportScope):
    """The modules of some directories, as submodules of a package. Also their import finder."""

    def __init__(self, directories: tuple[str, ...]) -> None:
        super().__init__(directories)
        digest = hashlib.sha256(os.fsencode(os.pathsep.join(directories))).hexdigest()
        spec = ModuleSpec(_PACKAGE_PREFIX + digest[:12], None, is_package=True)
        spec.submodule_search_locations = list(directories)
        self.package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        self._aliases: list[str] = []
        # sys.path at the start of `activate`; None outside it.
        self._initial_paths: list[str] | None = None
        # joblib's worker processes cannot import the package by name.
        cloudpickle.register_pickle_by_value(self.package)
        sys.meta_path.insert(0, self)

    @contextmanager
    def activate(self) -> Iterator[None]:
        previous_paths, foreign_paths = list(sys.path), self._list_foreign_paths()
        top_levels = {name: name.partition(".")[0] for name in list(sys.modules)}
        owned_modules = set(filter(self._can_alias, set(top_levels.values())))
        hidden_modules = {
            n: sys.modules.pop(n) for n, top in top_levels.items() if top in owned_modules
        }
        sys.path[:] = [path for path in sys.path if path not in foreign_paths]
        self._initial_paths = list(sys.path)
        sys.path.extend(self.directories)
        try:
            yield
        finally:
            self._update_package_path()
            self._initial_paths = None
            while self._aliases:
                sys.modules.pop(self._aliases.pop(), None)
            sys.modules.update(hidden_modules)
            # Last on sys.path they shadow nothing, and serve later imports by a computed name.
            self.added_paths += [p for p in self.package.__path__ if p not in previous_paths]
            sys.path[:] = dict.fromkeys(previous_paths + self.added_paths)

    def import_module(self, name: str) -> ModuleType:
        return importlib.import_module(self.qualify_name(name) if self.owns_module(name) else name)

    def qualify_name(self, name: str) -> str:
        return f"{self.package.__name__}.{name}"

    def create_loader(self, name: str, path: str) -> SourceFileLoader:
        return _QualifyingLoader(name, path, self)

    def owns_module(self, name: str, importer_path: str = "") -> bool:
        """Tell whether ``import name``, in the file `importer_path`, must resolve in this scope."""
        top_level = name.partition(".")[0]
        if top_level in (*sys.builtin_module_names, "__main__", "__future__", "daskeval"):
            return False
        spec = PathFinder.find_spec(top_level, self.package.__path__)
        if spec is None:
            # Another model's module is never used, even if this one lacks it so far.
            spec = PathFinder.find_spec(top_level, self._list_foreign_paths())
            if spec is None or _is_library(top_level):
                return False
        if spec.origin is None:  # A directory without __init__.py shadows no module.
            shadows_module = getattr(PathFinder.find_spec(top_level), "origin", None) is not None
            return not shadows_module and not _is_library(top_level)
        if spec.origin == importer_path:  # A file named xgboost.py may import XGBoost.
            return not _is_library(top_level)
        return isinstance(spec.loader, SourceFileLoader)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        self._update_package_path()
        if name.startswith(self.qualify_name("")):
            spec = PathFinder.find_spec(name, path)
            if spec is not None and isinstance(spec.loader, SourceFileLoader):
                spec.loader = self.create_loader(name, spec.loader.path)
            return spec
        if self._initial_paths is None or not self._can_alias(name):
            return None
        if importlib.util.find_spec(self.qualify_name(name)) is None:
            return None
        # An import that was not compiled here: by an unpickler, by name, or after a sys.path edit.
        self._aliases.append(name)
        return ModuleSpec(name, _AliasLoader(self.qualify_name(name)))

    def _can_alias(self, name: str) -> bool:
        top_level = name.partition(".")[0]
        return self.owns_module(top_level) and not _is_library(top_level)

    def _update_package_path(self) -> None:
        """Include the directories that the model's code has put on sys.path."""
        if self._initial_paths is not None:
            added_paths = [os.path.abspath(p) for p in sys.path if p not in self._initial_paths]
            self.package.__path__[:] = dict.fromkeys([*added_paths, *self.package.__path__])

    def _list_foreign_paths(self) -> list[str]:
        return [p for scope in _scopes.values() if scope is not self for p in scope.added_paths]


class _QualifyingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, scope: PackageScope) -> None:
        super().__init__(name, path)
        self.scope = scope

    def get_code(self, fullname: str) -> CodeType:
        """Bypass the bytecode cache, which ordinary imports of the same file share."""
        is_owned = partial(self.scope.owns_module, importer_path=self.path)
        tree = ast.parse(self.get_data(self.path), self.path)
        tree = ImportQualifier(self.scope.package.__name__, is_owned).visit(tree)
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)


class _AliasLoader(Loader):
    def __init__(self, target_name: str) -> None:
        self.target_name = target_name

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self.target_name)


def get_import_scope(*directories: str) -> ImportScope:
    """Return the scope that searches `directories` in order; "" is the working directory."""
    key = tuple(dict.fromkeys(map(os.path.abspath, directories)))
    if key not in _scopes:
        importlib.invalidate_caches()
        is_isolated = bool(_scopes) or _shadows_a_module(key)
        _scopes[key] = PackageScope(key) if is_isolated else ImportScope(key)
    return _scopes[key]


def _shadows_a_module(directories: tuple[str, ...]) -> bool:
    for name in {module.name for module in pkgutil.iter_modules(directories)} - {"__main__"}:
        local_spec = PathFinder.find_spec(name, directories)
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
        elif spec := importlib.util.find_spec(name):
            origin = spec.origin
        else:
            continue
        if local_spec is not None and origin != local_spec.origin:
            return True
    return False


def _is_library(top_level: str) -> bool:
    site_directories = [*site.getsitepackages(), site.getusersitepackages()]
    is_installed = PathFinder.find_spec(top_level, site_directories) is not None
    return is_installed or top_level in sys.stdlib_module_names
