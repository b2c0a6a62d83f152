"""Runs a project on many machines. Temporal decides which worker has a run, and PostgreSQL holds all the run's state.

Temporal is told ids, and nothing else. No other package imports it.
"""
