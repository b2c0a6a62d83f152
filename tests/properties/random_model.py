"""A model that replies and fails at random and keeps its own bill, and the check of that bill against budgets."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from axon.errors import ModelError
from axon.events import Resumed, Started
from axon.models.model import Completion, Model, ProviderFault
from axon.models.prices import Tokens
from tests.properties.random_replies import lane_of, random_reply

PRICES = '[prices."random"]\ninput = 3.0\noutput = 15.0\ncache_read = 0.3\ncache_write = 3.75\n'
"""What `RandomModel` charges, for axon.toml."""

# A call with any fault is billed for all the output that it was allowed. "longest" is that and nothing else.
_FAULTS = ["longest", "longest", "no usage", "no usage", "cut off", "busy", "dropped", "empty", "refused"]


@dataclass(frozen=True)
class Charge:
    """What one call of the model cost, and the lane that made it."""

    lane: str
    tokens: int
    cost: Decimal


class RandomModel(Model):
    """A model whose replies follow from a seed, and which adds a `Charge` to its `bill` for each call that it reads.

    Of its calls, the share `fault_rate` fails, is cut off, hides its usage, or uses all the output that it may.
    """

    name = "random"
    refusal = ModelError
    faults = _FAULTS
    price_factor = 1
    """What it charges, as a multiple of `PRICES`."""

    def __init__(self, seed, fault_rate=0.0):
        self.bill = []
        self.fault_count = 0
        self._seed = seed
        self._fault_rate = fault_rate
        self._rng = random.Random(seed)
        self._bytes_per_token = self._rng.choice([1, 2, 4])

    def reply(self, messages):
        return random_reply(self._seed, messages)

    def input_bound(self, messages):
        return sum(len(message.text.encode()) + 4 for message in messages)

    async def complete(self, messages, *, max_output, repair, on_text):
        text = self.reply(messages)
        fault = self._next_fault()
        if fault == "refused":
            raise self.refusal("No.")
        if fault == "busy":
            raise ProviderFault("Busy.", transient=True, billed="nothing", retry_after=0)
        if fault == "unreachable":
            raise ProviderFault("No route.", transient=True, billed="nothing", retry_after=0, unreachable=True)
        needed = len(text) // 4 + 1
        allowed = max_output or 2000
        tokens = self._charge(messages, output=allowed if fault else min(needed, allowed))
        await asyncio.sleep(self._rng.choice([0, 0, 0.002]))
        if fault == "dropped":
            raise ProviderFault("No reply.", transient=True, billed="unknown", retry_after=0)
        if fault == "empty":
            raise ProviderFault("No reply.", transient=True, billed=tokens, retry_after=0)
        if fault == "no usage":
            tokens = None
        if needed > allowed or fault == "cut off":
            return Completion(text[:-9], True, tokens)
        return Completion(text, False, tokens)

    def _next_fault(self):
        if self._rng.random() >= self._fault_rate:
            return None
        self.fault_count += 1
        return self._rng.choice(self.faults)

    def _charge(self, messages, output):
        """Adds a call to the bill, and returns its tokens."""
        read = sum(len(message.text.encode()) // self._bytes_per_token + 4 for message in messages)
        cache_read, cache_write = self._rng.choice([(0, 0), (read // 2, 0), (0, read)])
        uncached = read - cache_read - cache_write
        cost = Decimal(uncached * 300 + cache_read * 30 + cache_write * 375 + output * 1500) / 10**8
        self.bill.append(Charge(lane_of(messages), read + output, cost * self.price_factor))
        return Tokens(read, output, cache_read, cache_write)


class MixedModels:
    """Three random models with their own prices, tokens and windows, and one bill. The first often fails."""

    SETTINGS = "\n".join(
        [
            'model = "main"',
            '[models.main]\nfallback = ["spare", "cheap"]',
            '[models.spare]\nfallback = ["main"]',
            PRICES.replace("random", "main"),
            "[prices.spare]\ninput = 30.0\noutput = 150.0\ncache_read = 3.0\ncache_write = 37.5",
            "[prices.cheap]\ninput = 0.3\noutput = 1.5\ncache_read = 0.03\ncache_write = 0.375",
        ]
    )

    def __init__(self, seed):
        self.bill = []
        self.by_name = {}
        kinds = [("main", 1, 0.7, None), ("spare", 10, 0.3, 6000), ("cheap", Decimal("0.1"), 0.3, 20_000)]
        for number, (name, factor, fault_rate, window) in enumerate(kinds):
            model = self.by_name[name] = RandomModel(seed, fault_rate)
            model._rng = random.Random(f"{seed} {name}")
            model._bytes_per_token = [4, 1, 2][(seed + number) % 3]
            model.name, model.price_factor, model.window, model.bill = name, factor, window, self.bill
            model.faults = [*_FAULTS, *["unreachable", "dropped", "busy"] * 3]


def exceeded(budgets, charges):
    """Returns a line for each of the budgets for tokens and for money that the charges exceed."""
    totals = {"max_tokens": sum(each.tokens for each in charges), "max_cost": sum(each.cost for each in charges)}
    limits = vars(budgets)
    return [
        f"{name}: {total} of {limits[name]}"
        for name, total in totals.items()
        if limits[name] is not None and total > limits[name]
    ]


def exceeded_in_run(project, requested, events, *, bill, since):
    """Returns a line for each budget of a run, or of an agent within it, that the charges from `since` on exceed.

    `requested` has the budgets that the run was started with.
    """
    agents = {
        event.at: event for event in events if isinstance(event, Started) and event.declared == "agent" and event.at
    }
    budgets = _budgets_in_force(project, requested, agents, events)
    found = []
    if bill[since:]:
        found += exceeded(budgets[""], bill)
    lanes = {at: f"{started.input}/{started.name}" for at, started in agents.items()}
    calls = Counter(lanes.values())
    for at, lane in lanes.items():
        if calls[lane] > 1:
            continue  # The bill cannot tell two calls with one input apart.
        if _charges_of(lane, bill[since:]):
            found += [f"{lane} {line}" for line in exceeded(budgets[at], _charges_of(lane, bill))]
    return found


def _budgets_in_force(project, requested, agents, events):
    """Returns the budgets of the run and of each agent within it, by position, as the last resume left them."""
    budgets = {at: project.budgets[started.name] for at, started in agents.items()}
    budgets[""] = requested
    if project.runnable in project.budgets:
        budgets[""] = project.budgets[project.runnable].overridden(requested)
    for event in events:
        if isinstance(event, Resumed) and event.at in budgets:
            budgets[event.at] = budgets[event.at].overridden(event.budgets)
    return budgets


def _charges_of(lane, bill):
    """Returns the charges of a lane and of all the lanes below it."""
    return [charge for charge in bill if f"{charge.lane}#".startswith((f"{lane}#", f"{lane}/"))]
