"""What a project supplies to the loop: its model, that model's price, and the limits on a script."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from axon.capsule import ScriptLimits
from axon.errors import ProjectError
from axon.models.model import Model
from axon.models.prices import Price, Rates, price_of

CALL_SIZE = 8192
"""The most output that one call may reserve from a budget, unless the project sets `max_output`."""


@dataclass(frozen=True)
class ModelBinding:
    open_model: Callable[[], Model]
    prices: Mapping[str, Rates]
    currency: str
    call_size: int
    limits: ScriptLimits

    @cached_property
    def model(self) -> Model:
        """Opened on first use, since a saved script or a review may need none."""
        return self.open_model()

    def open(self) -> Model:
        """Opens the model now, so that a fault in its settings shows before any work."""
        return self.model

    @property
    def price(self) -> Price | None:
        name = self.model.name
        # The listed prices are in dollars, and must not pass for another currency.
        if self.currency != "USD" and name not in self.prices and not name.startswith("local:"):
            return None
        return price_of(name, self.prices)

    def require_price(self) -> None:
        if self.price is None:
            raise ProjectError(
                f"max_cost needs a price, and none is known for {self.model.name} in {self.currency}. "
                f'Add it to axon.toml, per million tokens:\n[prices."{self.model.name}"]\ninput = 1.0\noutput = 5.0'
            )
