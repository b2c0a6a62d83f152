"""Runs what a project declares: agents, flows, ensembles, daemons' listeners and saved scripts.

`registry.py` holds the declarations, and `invoke.py` starts one of them in a lane of a run.
"""
