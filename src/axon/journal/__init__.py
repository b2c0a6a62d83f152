"""The record of every run: a hash chain of its events, on SQLite or PostgreSQL.
The audit, resume, failover, the console and tracing all read these rows."""
