"""Turns Python functions into tools, and Python types into TypeScript. The tools run in this process.

toolbox.py finds the functions, function.py reads their annotations, and calls.py calls them. codec.py carries their
values to and from JSON, with the help of pydantic.
"""

from axon.tools.python.toolbox import from_function, load_file, load_function, tool_name

__all__ = ["from_function", "load_file", "load_function", "tool_name"]
