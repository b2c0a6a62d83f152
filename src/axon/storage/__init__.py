"""The databases that the journal and memory are stored in: one protocol, for SQLite and PostgreSQL."""
