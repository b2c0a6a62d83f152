"""The life of a run: it is submitted, queued, leased, executed, parked, reviewed and ended."""
