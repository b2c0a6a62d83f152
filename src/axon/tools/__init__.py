"""Turns Python functions, TypeScript files and MCP servers into tools:
a TypeScript declaration that tells the truth, and a call that checks its arguments."""
