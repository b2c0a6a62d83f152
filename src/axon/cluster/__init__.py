"""Runs a project on many machines: Temporal decides which worker has a run, and PostgreSQL holds all that it is.
Temporal is told ids, and nothing else."""
