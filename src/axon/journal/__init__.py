"""The journal: the record of every run, as a hash chain of its events, on SQLite or PostgreSQL.

The audit, resume, failover, the console and tracing all read these rows.

| Module | Holds |
|---|---|
| `journal` | `Journal`, which accepts, finds, leases and deletes runs. Start here. |
| `lease` | `Lease`, through which a run's owner writes |
| `runs`, `chain` | What callers get back: `Run` and `Row` |
| `tables`, `pruning` | The schema, and the statements behind `Journal` and `Lease` |
| `keys` | The business keys of keyed tools |
| `bills` | What the model calls of a run were charged, and what is due for those with no bill |
| `lane_usage` | What each agent, flow and ensemble of a run has used |
| `outbox` | The notices that wait to be posted |
| `presence`, `timing` | Whether an owner still lives, and how long a run was worked on |
"""
