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

from axon.errors import ProjectError, ToolDefinitionError

_FOLDER_PREFIX = "_axon_project_"
_LIBRARY_PREFIX = "_axon_library_"
_libraries: dict[str, str] = {}
"""For the name of a folder's package, the name of the package that stands for the rest of its project."""


def import_file(
    file: Path, root: Path | None = None, *, error_class: type[ProjectError] = ToolDefinitionError
) -> ModuleType:
    """Imports `file`, once for each state of its folder. It finds its siblings by plain or relative imports.

    A name that is neither a sibling nor installed is looked for in the `src/` of `root`, and in `root`.
    If the import fails, `error_class` is raised with the file and the line.
    """
    folder = file.parent.resolve()
    try:
        package = _package(_FOLDER_PREFIX, [folder], _folder_state(folder))
        if root:
            _libraries[package] = _package(_LIBRARY_PREFIX, [root / "src", root])
        return importlib.import_module(f"{package}.{file.stem}")
    except SyntaxError as error:
        raise error_class(f"{error.filename or file}:{error.lineno or 1}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent == folder]
        place = str(file)
        if own:
            place = f"{own[-1].filename}:{own[-1].lineno}"
        raise error_class(f"{place}: {describe_error(error)}") from None


def is_from_project(definition: object) -> bool:
    """Whether a class or a function was defined in a folder that `import_file` has imported from."""
    return str(getattr(definition, "__module__", "")).startswith(_FOLDER_PREFIX)


def describe_error(error: BaseException) -> str:
    """Returns an error's class and message, as the last line of a traceback has them."""
    if str(error):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__


def _folder_state(folder: Path) -> object:
    stats = [(file.name, file.stat()) for file in sorted(folder.glob("*.py")) if file.is_file()]
    return [(name, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size) for name, stat in stats]


def _package(prefix: str, folders: Sequence[Path], state: object = None) -> str:
    """Returns the name of a package that stands for `folders`. A new `state` gives a new one, so an edit is seen."""
    name = prefix + hashlib.sha256(repr((folders, state)).encode()).hexdigest()[:16]
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [*map(str, folders)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
        importlib.invalidate_caches()
    if _ProjectFinder not in sys.meta_path:
        sys.meta_path.insert(0, _ProjectFinder)
    return name


class _ProjectFinder:
    """An import hook that gives the modules of a project's packages a `_ProjectLoader`."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith((_FOLDER_PREFIX, _LIBRARY_PREFIX)):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _ProjectLoader(name, spec.loader.path)
        return spec


class _ProjectLoader(SourceFileLoader):
    """A loader whose modules import from their own project. It neither reads nor writes `__pycache__`."""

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
        package = None if level else self._package_with(first)
        if package is None:
            return builtins.__import__(name, globals, locals, fromlist=fromlist, level=level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        if fromlist:
            return module
        return sys.modules[f"{package}.{first}"]

    def _package_with(self, name: str) -> str | None:
        """Returns the one of the project's packages that has the module `name`. None leaves the import to Python."""
        if name in sys.stdlib_module_names:
            return None
        own = self.name.partition(".")[0]
        for package in (own, _libraries.get(own, own)):
            is_sibling = package.startswith(_FOLDER_PREFIX)
            # In a tool file named email.py or stripe.py, an import of that name means the library.
            if is_sibling and f"{package}.{name}" == self.name:
                continue
            spec = PathFinder.find_spec(name, sys.modules[package].__path__)
            if spec is None:
                continue
            if is_sibling and spec.origin:
                return package
            is_installed = name in sys.modules or importlib.util.find_spec(name)
            if not is_installed:
                return package
        return None
