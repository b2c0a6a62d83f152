"""A support desk in Python, which the tests of applications share."""

from dataclasses import dataclass
from decimal import Decimal

from pydantic import BaseModel, Field

import axon
from axon.testing import ScriptedModel


@dataclass
class User:
    id: str


class Reply(BaseModel):
    refunded: int = Field(le=500)


def refund_tool(sample):
    def refund(ctx: axon.Context[User], order: int, amount: Decimal) -> int:
        sample.effects.append((ctx.data.id, order, amount))
        return int(amount)

    return refund


def open_app(sample, *replies, **parts):
    """A new `Axon` on the sample's folder, as a new process would have."""
    sample.models.append(ScriptedModel(*replies))
    sample.apps.append(axon.Axon(sample.root, model=sample.model, **parts))
    return sample.apps[-1]
