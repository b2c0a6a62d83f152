"""Imports a project's Python files, apart from those of any other project and without writing to it."""

import builtins
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from axon.errors import ProjectError

_PREFIX = "_axon_project_"


def import_file(file: Path) -> ModuleType:
    """Runs `file`, once for each state of its folder. It finds its siblings by plain or relative imports."""
    try:
        return importlib.import_module(f"{_package(file.parent.resolve())}.{file.stem}")
    except SyntaxError as error:
        raise ProjectError(f"{error.filename or file}:{error.lineno or 1}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == file.parent.resolve()]
        place = f"{own[-1].filename}:{own[-1].lineno}" if own else str(file)
        raise ProjectError(f"{place}: {summary(error)}") from None


def is_from_project(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(_PREFIX)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def _package(folder: Path) -> str:
    """The name of a package that stands for `folder`. An edit gives a new one, so a long-lived program sees it."""
    stats = [(file.name, file.stat()) for file in sorted(folder.glob("*.py")) if file.is_file()]
    state = repr((folder, [(name, stat.st_mtime_ns, stat.st_size) for name, stat in stats]))
    name = _PREFIX + hashlib.sha256(state.encode()).hexdigest()[:16]
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
        importlib.invalidate_caches()
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    return name


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        # An import function of its own, where sys.path would show one project's files to another.
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        package, first = self.name.partition(".")[0], name.partition(".")[0]
        if level or not self._is_sibling(package, first):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{first}"]

    def _is_sibling(self, package: str, name: str) -> bool:
        # In a tool file named email.py or stripe.py, an import of that name means the library.
        if name in sys.stdlib_module_names or f"{package}.{name}" == self.name:
            return False
        spec = PathFinder.find_spec(name, sys.modules[package].__path__)
        return spec is not None and (spec.origin is not None or importlib.util.find_spec(name) is None)
