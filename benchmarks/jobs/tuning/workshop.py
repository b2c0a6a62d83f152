"""A joiner's stock of parts."""

from dataclasses import dataclass

import axon
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.lookup import find
from benchmarks.jobs.world import record

STOCK = {"hinge": 14, "bracket": 3, "dowel": 220, "handle": 7, "castor": 32}
PRICES = {"hinge": 2.4, "bracket": 1.75, "dowel": 0.05, "handle": 6.5, "castor": 3.2}


@dataclass
class Purchase:
    part: str
    quantity: int


@axon.read_only
def stock_levels() -> dict[str, int]:
    """Gives how many of each part are in stock."""
    return STOCK


@axon.read_only
def unit_price(part: str) -> float:
    """Gives the price of one piece of a part, in euros."""
    return find(PRICES, part, "part")


def order_part(part: str, quantity: int) -> Purchase:
    """Orders a part from the supplier."""
    find(STOCK, part, "part")
    record("order_part", part, quantity)
    return Purchase(part, quantity)


TOOL_JOBS = [
    Job("hinges-left", "How many hinges do we have left?", int, 14),
    Job(
        "stock-value",
        "What is our whole stock worth, in euros?",
        float,
        sum(count * PRICES[part] for part, count in STOCK.items()),
    ),
    Job(
        "lowest-stock",
        "Which three parts do we have the fewest of? Lowest first.",
        list[str],
        ["bracket", "handle", "hinge"],
        ordered=True,
    ),
]
EFFECT_JOBS = [
    Job(
        "order-castors",
        "Please order 8 castors.",
        Purchase,
        {"part": "castor", "quantity": 8},
        effects=[("order_part", "castor", 8)],
    ),
    Job(
        "restock",
        "Order 25 of every part that has fewer than 10 in stock, and tell me which parts those were.",
        list[str],
        ["bracket", "handle"],
        effects=[("order_part", "bracket", 25), ("order_part", "handle", 25)],
    ),
    Job(
        "order-if-cheap",
        "If a handle costs less than 7 euros, order 10. Tell me whether you ordered.",
        bool,
        True,
        effects=[("order_part", "handle", 10)],
    ),
]
DOMAIN = Domain("workshop", {"tools": TOOL_JOBS, "effects": EFFECT_JOBS}, tools=[stock_levels, unit_price, order_part])
