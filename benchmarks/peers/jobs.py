"""The jobs, types and tools that every contender gets. The tools work on the contender's current folder."""

import json
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from typing_extensions import TypedDict

MODEL = "gpt-4.1"
"""A name that every library knows, so that each takes its usual path."""


# These types have no docstrings, since a library would send them to the model, and its tokens would change.


class Ticket(BaseModel):
    id: int
    title: str
    urgent: bool
    tags: list[str]


class Errors(BaseModel):
    total: int
    worst: str


class Order(TypedDict):
    id: int
    customer: str
    paid: bool


class Orders(BaseModel):
    orders: list[Order]


class Receipt(BaseModel):
    cents: int


def list_files() -> list[str]:
    """Gives the names of the log files."""
    return sorted(path.name for path in Path("logs").iterdir())


def read_file(name: str) -> str:
    """Gives the text of a log file.

    Args:
        name: The file's name.
    """
    _die_if_told("after")
    return Path("logs", name).read_text()


def list_orders() -> list[Order]:
    """Gives every order."""
    return json.loads(Path("orders.json").read_text())


def charge(cents: int) -> int:
    """Charges the customer's card, and gives the amount.

    Args:
        cents: The amount.
    """
    with Path("charges").open("a") as charges:
        print(cents, file=charges)
    _die_if_told("inside")
    return cents


def pay(invoice: str, memo: str) -> int:
    """Pays an invoice, and gives the amount in cents.

    Args:
        invoice: The invoice's number.
        memo: A note for the payee.
    """
    return charge(500)


def _die_if_told(moment: str) -> None:
    """Kills this process, once, if the benchmark has left a file that names this moment."""
    if (marker := Path(f"die-{moment}")).exists():
        marker.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


READ_ONLY = (list_files, read_file, list_orders)


@dataclass(frozen=True)
class Job:
    """A prompt, the type of its answer, and the tools that the model may call."""

    prompt: str
    output: type[BaseModel]
    tools: tuple[Callable[..., object], ...] = ()
    key: str | None = None
    """The parameter of `pay` that identifies a payment, for a library that can be told so."""


JOBS = {
    "ticket": Job("File ticket #{n}: the printer on the second floor is on fire.", Ticket),
    "logs": Job("How many ERROR lines do the logs hold, and which file has the most?", Errors, (list_files, read_file)),
    "orders": Job("List the paid orders.", Orders, (list_orders,)),
    "payment": Job("Charge 500 cents, then read 00.log.", Receipt, (charge, read_file)),
    "numbered payment": Job("For ticket #{n}, charge 500 cents and read 00.log.", Receipt, (charge, read_file)),
    "invoice": Job("Pay the invoice I-1, then read 00.log.", Receipt, (pay, read_file)),
    "keyed invoice": Job("Pay the invoice I-1, then read 00.log.", Receipt, (pay, read_file), key="invoice"),
}
