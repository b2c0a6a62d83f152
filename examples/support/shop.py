"""The shop's own database of customers, orders and messages. Run this file to create it, with two customers."""

import hashlib
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

DATABASE = Path(__file__).with_name("shop.db")

TABLES = [
    "customers (name TEXT PRIMARY KEY, salt BLOB, password_hash BLOB)",
    "orders (id INTEGER PRIMARY KEY, customer TEXT, item TEXT, price_cents INTEGER, refunded_cents INTEGER)",
    "messages (id INTEGER PRIMARY KEY, customer TEXT, text TEXT, run TEXT)",
]
CUSTOMERS = {"ana": "ana-password", "ben": "ben-password"}
ORDERS = [(1, "ana", "Espresso machine", 420_00), (2, "ana", "Milk jug", 18_50), (3, "ben", "Road bike", 899_00)]


def sql(statement: str, *parameters: object) -> list[Any]:
    """Executes one statement in a transaction of its own, and returns its rows."""
    with closing(sqlite3.connect(DATABASE)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def hash_password(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5)


def is_password_of(name: str, password: str) -> bool:
    """Whether a customer has this name and this password. An unknown name takes as long as a known one."""
    [(salt, expected)] = sql("SELECT salt, password_hash FROM customers WHERE name = ?", name) or [(b"", b"")]
    return secrets.compare_digest(hash_password(password, salt), expected)


def last_run_of(customer: str) -> str | None:
    """The id of the run that answers the customer's newest message, if there is one."""
    [(run,)] = sql("SELECT run FROM messages WHERE customer = ? ORDER BY id DESC LIMIT 1", customer) or [(None,)]
    return run


def create() -> None:
    """Creates the tables and the sample data. What is there already stays."""
    for table in TABLES:
        sql(f"CREATE TABLE IF NOT EXISTS {table}")
    for name, password in CUSTOMERS.items():
        salt = secrets.token_bytes(16)
        sql("INSERT OR IGNORE INTO customers VALUES (?, ?, ?)", name, salt, hash_password(password, salt))
    for order in ORDERS:
        sql("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, ?, 0)", *order)


if __name__ == "__main__":
    create()
