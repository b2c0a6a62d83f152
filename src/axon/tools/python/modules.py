"""Imports a project's Python files, apart from those of any other project and without writing to it."""

import builtins
import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from axon.errors import ProjectError, ToolDefinitionError
from axon.stat_cache import stamp_of
from axon.tools.imported_files import code_version, note_import

_FOLDER_PREFIX = "_axon_project_"
_LIBRARY_PREFIX = "_axon_library_"
_libraries: dict[str, "_Library"] = {}
"""For the name of a folder's package, the rest of its project."""
_owners: dict[str, "_Library"] = {}
"""For the name of a package of either kind, the version of the project that it belongs to."""


@dataclass(frozen=True)
class _Library:
    """The Python files in a project's `src/` and root, as they were between two edits."""

    root: Path
    version: int

    @property
    def package(self) -> str:
        """The name of the package that stands for both folders."""
        return self._package_for([self.root / "src", self.root])

    @property
    def root_package(self) -> str:
        """The name of the package for a module in the root that one in `src/` hides."""
        return self._package_for([self.root])

    def _package_for(self, folders: Sequence[Path]) -> str:
        package = _package(_LIBRARY_PREFIX, folders, self.version)
        _owners[package] = self
        return package

    def module_name(self, folder: Path, name: str) -> str:
        """Returns the name under which to import the module `name` of `folder`, which is `src/` or the root."""
        wanted = PathFinder.find_spec(name, [str(folder)])
        if wanted is None:
            raise ModuleNotFoundError(f"There is no module named {name!r} in {folder}")
        if _is_importable(wanted):  # The application may use it too, and there must be one copy of its state.
            return name
        if folder == self.root and PathFinder.find_spec(name, [str(self.root / "src")]):
            return f"{self.root_package}.{name}"
        return f"{self.package}.{name}"


def import_file(
    file: Path, root: Path | None = None, *, error_class: type[ProjectError] = ToolDefinitionError
) -> ModuleType:
    """Imports `file`, and again once its folder, or any file that was imported for `root`, has been edited.

    It finds its siblings by plain or relative imports, and the rest of `root` by relative ones.
    A name that is neither a sibling nor installed is looked for in the `src/` of `root`, and in `root`.
    If the import fails, `error_class` is raised with the file and the line.
    """
    folder = file.parent.resolve()
    try:
        library = _Library(root.resolve(), code_version(root)) if root else None
        package = _package(_FOLDER_PREFIX, [folder], (_folder_state(folder), library))
        if library:
            _libraries[package] = _owners[package] = library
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
    return [(file.name, stamp_of(file)) for file in sorted(folder.glob("*.py")) if file.is_file()]


def _is_importable(wanted: ModuleSpec) -> bool:
    """Whether a plain `import` of a module's name gives that same file or folder."""
    try:
        found = importlib.util.find_spec(wanted.name)
    except ValueError:  # A module of that name was made by hand.
        return False
    return found is not None and _places_of(found) == _places_of(wanted)


def _places_of(spec: ModuleSpec) -> set[Path]:
    return {Path(place).resolve() for place in spec.submodule_search_locations or [spec.origin or ""]}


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

    @property
    def _own_package(self) -> str:
        return self.name.partition(".")[0]

    def exec_module(self, module: ModuleType) -> None:
        # An import function of its own, where sys.path would show one project's files to another.
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        if owner := _owners.get(self._own_package):
            note_import(owner.root, owner.version, Path(self.path))
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if level and self._own_package in _libraries:
            depth = len(Path(self.path).relative_to(self._folder).parts)
            if level > depth:
                return self._import_from_above(name, fromlist or (), levels_up=level - depth)
        first = name.partition(".")[0]
        package = None if level else self._package_with(first)
        if package is None:
            return builtins.__import__(name, globals, locals, fromlist=fromlist, level=level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        if fromlist:
            return module
        return sys.modules[f"{package}.{first}"]

    @property
    def _folder(self) -> Path:
        return Path(sys.modules[self._own_package].__path__[0])

    def _import_from_above(self, name: str, fromlist: Sequence[str], levels_up: int) -> ModuleType:
        """Does a relative import that leads out of the package's folder, such as `from ..lib import x`."""
        library = _libraries[self._own_package]
        above = Path(os.path.normpath(self._folder / ("../" * levels_up)))
        if not above.is_relative_to(library.root):
            raise ImportError(f"The relative import leads out of the project, which is {library.root}")
        target = above.joinpath(*name.split("."))
        if target not in (library.root, library.root / "src"):
            return builtins.__import__(self._module_at(target), fromlist=fromlist)
        holder = ModuleType(target.name)
        for member in fromlist:
            setattr(holder, member, importlib.import_module(self._module_at(target / member)))
        return holder

    def _module_at(self, path: Path) -> str:
        """Returns the name under which to import the project's module at `path`, which has no suffix."""
        if path.is_relative_to(self._folder):
            return ".".join([self._own_package, *path.relative_to(self._folder).parts])
        library = _libraries[self._own_package]
        folder = library.root / "src"
        if not path.is_relative_to(folder):
            folder = library.root
        first, *rest = path.relative_to(folder).parts
        return ".".join([library.module_name(folder, first), *rest])

    def _package_with(self, name: str) -> str | None:
        """Returns the one of the project's packages that has the module `name`. None leaves the import to Python."""
        if name in sys.stdlib_module_names:
            return None
        packages = [self._own_package]
        if library := _libraries.get(self._own_package):
            packages.append(library.package)
        for package in packages:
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
