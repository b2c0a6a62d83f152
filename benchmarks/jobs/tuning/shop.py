"""A web shop's orders and its policy on returns."""

from dataclasses import dataclass
from typing import Literal

import axon
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.lookup import find
from benchmarks.jobs.world import record


@dataclass
class Order:
    id: int
    customer: str
    total: float
    status: Literal["open", "paid", "shipped"]


ORDERS = {
    101: Order(101, "Ines Costa", 40.25, "paid"),
    102: Order(102, "Tomas Berg", 15.5, "open"),
    103: Order(103, "Ines Costa", 120.9, "shipped"),
    104: Order(104, "Mei Lin", 64.75, "paid"),
    105: Order(105, "Tomas Berg", 88.4, "shipped"),
    106: Order(106, "Ines Costa", 22.1, "open"),
}


@axon.read_only
def list_orders() -> list[Order]:
    """Gives every order."""
    return list(ORDERS.values())


@axon.read_only
def returns_policy() -> str:
    """Gives the text of the shop's policy on returns."""
    return (
        "Returns (revised 2025). We deliver within 3 days. You may send back most goods within 30 days of delivery, "
        "but electronics only within 14. Refunds reach your card in 5 working days. Sale goods cannot be returned."
    )


def cancel_order(order_id: int) -> str:
    """Cancels an order."""
    find(ORDERS, order_id, "order")
    record("cancel_order", order_id)
    return "cancelled"


def refund(order_id: int, amount: float) -> str:
    """Pays an amount back for an order, and gives the refund's reference."""
    find(ORDERS, order_id, "order")
    record("refund", order_id, amount)
    return f"RF-{order_id}"


TOOL_JOBS = [
    Job("paid-total", "What do the orders with the status paid add up to?", float, 40.25 + 64.75),
    Job(
        "orders-by-customer",
        "How many orders does each customer have?",
        dict[str, int],
        {"Ines Costa": 3, "Tomas Berg": 2, "Mei Lin": 1},
    ),
    Job("return-window", "How many days does a customer have to return electronics?", int, 14),
    Job("may-cancel", "Only open orders may be cancelled. Would order 104 qualify?", bool, False),
]
EFFECT_JOBS = [
    Job(
        "refund-part",
        "Refund 12.50 on order 103 and give me the reference.",
        str,
        "RF-103",
        effects=[("refund", 103, 12.5)],
    ),
    Job(
        "cancel-open",
        "Cancel all open orders. Return their ids.",
        list[int],
        [102, 106],
        effects=[("cancel_order", 102), ("cancel_order", 106)],
    ),
    Job("cancel-unless-shipped", "Cancel order 105 unless it has already shipped. Did you cancel it?", bool, False),
    Job(
        "refund-in-full",
        "Give Mei Lin a full refund on her order. How much was it?",
        float,
        64.75,
        effects=[("refund", 104, 64.75)],
    ),
]
DOMAIN = Domain(
    "shop", {"tools": TOOL_JOBS, "effects": EFFECT_JOBS}, tools=[list_orders, returns_policy, cancel_order, refund]
)
