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
_LIBRARY = "_axon_library_"
_libraries: dict[str, str] = {}
"""For a folder's package, the one that stands for the rest of its project."""


def import_file(file: Path, root: Path | None = None) -> ModuleType:
    """Runs `file`, once for each state of its folder. It finds its siblings by plain or relative imports.

    A name that is neither a sibling nor installed is looked for in the `src/` of `root`, and in `root`.
    """
    folder = file.parent.resolve()
    try:
        package = _package(_PREFIX, [folder], _state(folder))
        if root:
            _libraries[package] = _package(_LIBRARY, [root / "src", root])
        return importlib.import_module(f"{package}.{file.stem}")
    except SyntaxError as error:
        raise ProjectError(f"{error.filename or file}:{error.lineno or 1}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == folder]
        place = f"{own[-1].filename}:{own[-1].lineno}" if own else str(file)
        raise ProjectError(f"{place}: {summary(error)}") from None


def is_from_project(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith(_PREFIX)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def _state(folder: Path) -> object:
    stats = [(file.name, file.stat()) for file in sorted(folder.glob("*.py")) if file.is_file()]
    return [(name, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size) for name, stat in stats]


def _package(prefix: str, folders: Sequence[Path], state: object = None) -> str:
    """The name of a package that stands for `folders`. A new `state` gives a new one, so an edit is seen."""
    name = prefix + hashlib.sha256(repr((folders, state)).encode()).hexdigest()[:16]
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [*map(str, folders)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
        importlib.invalidate_caches()
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    return name


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith((_PREFIX, _LIBRARY)) else None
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
        first = name.partition(".")[0]
        if level or not (package := self._home(first)):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{first}"]

    def _home(self, name: str) -> str | None:
        """Which of the project's packages has `name`. None leaves it to Python."""
        if name in sys.stdlib_module_names:
            return None
        own = self.name.partition(".")[0]
        for package in (own, _libraries.get(own, own)):
            is_sibling = package.startswith(_PREFIX)
            # In a tool file named email.py or stripe.py, an import of that name means the library.
            if is_sibling and f"{package}.{name}" == self.name:
                continue
            spec = PathFinder.find_spec(name, sys.modules[package].__path__)
            if spec and ((is_sibling and spec.origin) or not (name in sys.modules or importlib.util.find_spec(name))):
                return package
        return None
