"""Chooses a project's store: SQLite in its own folder, or a cluster's PostgreSQL."""

import os
from importlib.util import find_spec
from pathlib import Path

from axon.errors import ProjectError
from axon.journal.journal import Journal
from axon.journal.presence import Presence
from axon.storage.sqlite import Sqlite

STATE = ".axon"


def temporal_address() -> str | None:
    """Where Temporal is, if the environment names a cluster."""
    url, address = os.environ.get("AXON_DATABASE_URL"), os.environ.get("AXON_TEMPORAL")
    if bool(url) != bool(address):
        given, missing = ("AXON_DATABASE_URL", "AXON_TEMPORAL") if url else ("AXON_TEMPORAL", "AXON_DATABASE_URL")
        raise ProjectError(f"{given} is set, but {missing} is not. Set both for a cluster, or neither.")
    if address and not (find_spec("psycopg") and find_spec("temporalio")):
        raise ProjectError("A cluster needs an extra. Install it: pip install 'axon-runtime[cluster]'")
    return address or None


def local_journal(root: Path) -> Journal:
    return Journal(Sqlite(root / STATE / "axon.db"), Presence(root / STATE / "owners"))


def open_journal(root: Path) -> Journal:
    if not temporal_address():
        return local_journal(root)
    from axon.storage.postgres import Postgres

    return Journal(Postgres(os.environ["AXON_DATABASE_URL"]), None)
