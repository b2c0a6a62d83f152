"""The setting `app`, which names the `Axon` object whose agents, tools and models the commands use."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from axon.errors import AxonError, ConfigError
from axon.project.config import FILE
from axon.project.python_parts import PythonParts

_AXON = Path(__file__).parent.parent


def parts_of_app(root: Path, setting: str) -> PythonParts:
    """Imports the object that `app = "MODULE:NAME"` names, and returns what it was given in Python."""
    module_name, _, name = setting.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise ConfigError(f'{FILE}: `app` names a module and an object in it, as in app = "shop.agents:app".')
    # They go last, so that a file of the project hides no library from Axon itself.
    sys.path += [str(folder) for folder in (root, root / "src") if str(folder) not in sys.path]
    module = _running_script(root, module_name, name) or _import(module_name, root)
    project = getattr(getattr(module, name, None), "project", None)
    parts = getattr(project, "python", None)
    if project is None or not isinstance(parts, PythonParts):
        place = getattr(module, "__file__", None) or module_name
        raise ConfigError(f"{FILE}: `app` names {name}, but {place} has no `axon.Axon` object of that name.")
    if project.root != root:
        raise ConfigError(
            f"{FILE}: `app` is an Axon for the folder {project.root}, and not for {root}. "
            "Give it this project's folder as its first argument."
        )
    return parts


@contextmanager
def imported_apart(root: Path) -> Iterator[list[Path]]:
    """Forgets, as the block ends, the project's modules that it imported. The list then has their files.

    The next import reads them again, and finds another project's modules of the same names.
    """
    known = set(sys.modules)
    search_path = list(sys.path)
    files: list[Path] = []
    importlib.invalidate_caches()
    try:
        yield files
    finally:
        imported = {name: _places_of(sys.modules[name]) for name in sys.modules.keys() - known}
        for name, places in imported.items():
            if any(_is_own(place, root) for place in places):
                files += places
                del sys.modules[name]
        sys.path[:] = search_path


def _places_of(module: ModuleType) -> list[Path]:
    """Returns the file of a module, or the folders of a package that has none."""
    attributes = getattr(module, "__dict__", {})
    if file := attributes.get("__file__"):
        return [Path(file)]
    return [Path(folder) for folder in attributes.get("__path__", ())]


def _is_own(path: Path, root: Path) -> bool:
    """Whether a file is the project's own, and not that of a library which is installed in the project's folder."""
    return path.is_relative_to(root) and "site-packages" not in path.parts and not path.is_relative_to(_AXON)


def _running_script(root: Path, module_name: str, name: str) -> ModuleType | None:
    """Returns `__main__` if that is the module and has the object. An import would make a second one."""
    script = sys.modules["__main__"]
    file = getattr(script, "__file__", None)
    if file is None or not hasattr(script, name):
        return None
    relative = module_name.replace(".", "/") + ".py"
    if Path(file).resolve() in (root / relative, root / "src" / relative):
        return script
    return None


def _import(module_name: str, root: Path) -> ModuleType:
    try:
        return importlib.import_module(module_name)
    except AxonError:
        raise
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{FILE}: `app` cannot be imported. {_describe(error, root)}") from None


def _describe(error: BaseException, root: Path) -> str:
    """Returns an error with the last line of the project's own files that led to it."""
    message = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if _is_own(path, root):
            return f"{path}:{frame.lineno}: {message}"
    return message
