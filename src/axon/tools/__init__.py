"""Turns Python functions, TypeScript files and MCP servers into tools.

A tool (see tool.py) is a TypeScript declaration, and a call that checks its arguments and its result against it.
Each source of tools has a subpackage. The modules beside this one hold what those share.
"""
