"""Turns TypeScript files into tools. The compiler declares them, and they run in a Deno process of their own."""

from axon.tools.typescript.toolbox import load_files

__all__ = ["load_files"]
