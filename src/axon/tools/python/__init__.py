"""Python functions as tools, and Python types as TypeScript. The tools run in this process."""

from axon.tools.python.toolbox import from_function, load_file, load_function

__all__ = ["from_function", "load_file", "load_function"]
