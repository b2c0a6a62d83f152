"""The life of a run: it is submitted, queued, leased, executed, parked, reviewed and ended.

Every way in does these things through `runner.Runner`, so start reading there.
Outside this package, `axon.runs` is the function that lists runs. Import its modules with `from axon.runs import …`.
"""
