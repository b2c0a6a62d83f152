"""The model that a project's work is bound to, with its price."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from axon.errors import ConfigError
from axon.models.model import Model
from axon.models.prices import Price, Rates

CALL_SIZE = 8192
"""The most output that one call may reserve from a budget, unless the project sets `max_output`."""


@dataclass(frozen=True)
class ModelBinding:
    """A model, and what the budgets need to know of it."""

    open_model: Callable[[], Model]
    prices: Mapping[str, Rates]
    """The project's own prices, which win over the listed ones."""
    currency: str
    call_size: int

    @cached_property
    def model(self) -> Model:
        """The model. It is opened on first use, since a saved script or a review may need none."""
        return self.open_model()

    def open(self) -> Model:
        """Opens the model now, so that a fault in its settings shows before any work."""
        return self.model

    @property
    def output_cap(self) -> int:
        """The most tokens of output that one call reserves."""
        if self.model.max_output:
            return min(self.call_size, self.model.max_output)
        return self.call_size

    @property
    def price(self) -> Price | None:
        """The model's price in the project's currency, if one is known."""
        name = self.model.name
        # The listed prices are in dollars, and must not pass for another currency.
        if self.currency != "USD" and name not in self.prices and not name.startswith("local:"):
            return None
        return self.model.price(self.prices.get(name))

    def require_price(self) -> None:
        """Raises `ConfigError` if the model has no price, without which `max_cost` cannot be kept."""
        if self.price is None:
            raise ConfigError(
                f"max_cost needs a price, and none is known for {self.model.name} in {self.currency}. "
                f'Add it to axon.toml, per million tokens:\n[prices."{self.model.name}"]\ninput = 1.0\noutput = 5.0'
            )
