"""The support agent and its tools. A tool learns who the customer is from its context, and never from the model."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import Field

import axon
from shop import sql


@dataclass
class Customer:
    name: str


@dataclass
class Order:
    id: int
    item: str
    price: Decimal
    refunded: Decimal


@axon.read_only
def my_orders(ctx: axon.Context[Customer]) -> list[Order]:
    """The customer's orders. Amounts are in euros."""
    rows = sql("SELECT id, item, price_cents, refunded_cents FROM orders WHERE customer = ?", ctx.data.name)
    return [Order(id, item, Decimal(price) / 100, Decimal(refunded) / 100) for id, item, price, refunded in rows]


def refund(ctx: axon.Context[Customer], order: int, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)]) -> str:
    """Pays back some or all of the price of one of the customer's orders."""
    changed = sql(
        """UPDATE orders SET refunded_cents = refunded_cents + ?1
           WHERE id = ?2 AND customer = ?3 AND refunded_cents + ?1 <= price_cents RETURNING id""",
        int(amount * 100),
        order,
        ctx.data.name,
    )
    if not changed:
        raise axon.ToolError(f"The customer has no order {order} with {amount} euros left to refund.")
    return f"Refunded {amount} euros for order {order}."


agent = axon.Agent(
    "Support",
    goal="Help a shop's customer with their orders. Refund an order that arrived damaged. Answer briefly.",
    tools=[my_orders, axon.Tool(refund, once=["order"], approve_when="amount > 100")],
    max_iterations=6,
)

app = axon.Axon(Path(__file__).parent, agents=[agent])
