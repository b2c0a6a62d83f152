"""Reads a project from its folder and wires it up: its settings, tools, declarations, model and store."""
