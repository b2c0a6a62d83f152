"""Checks output types and scripts with the real TypeScript compiler,
before a model is called and before a script runs."""
