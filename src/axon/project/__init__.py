"""Reads a project from its folder and wires it up:
its settings, tools, declarations and store, and the runs that they make possible."""
