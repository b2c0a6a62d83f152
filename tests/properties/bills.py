"""Holds a model's own bill against the budgets that were in force."""

from collections import Counter

from axon.events import Resumed, Started


def passed(budgets, charges):
    totals = {"max_tokens": sum(each.tokens for each in charges), "max_cost": sum(each.cost for each in charges)}
    limits = vars(budgets)
    return [
        f"{name}: {total} of {limits[name]}"
        for name, total in totals.items()
        if limits[name] is not None and total > limits[name]
    ]


def overdrafts(plot, ordered, events, bill, since):
    """What the charges from number `since` on have taken past the budget of the run, or of an agent within it."""
    agents = {e.at: e for e in events if isinstance(e, Started) and e.declared == "agent" and e.at}
    paths = {at: f"{started.input}/{started.name}" for at, started in agents.items()}
    budgets = {at: plot.budgets[started.name] for at, started in agents.items()}
    budgets[""] = plot.budgets[plot.name].overridden(ordered) if plot.name in plot.budgets else ordered
    for event in events:
        if isinstance(event, Resumed) and event.at in budgets:
            budgets[event.at] = budgets[event.at].overridden(event.budgets)
    found = passed(budgets[""], bill) if bill[since:] else []
    calls = Counter(paths.values())
    for at, path in paths.items():
        own = {n: charge for n, charge in enumerate(bill) if f"{charge.lane}#".startswith((f"{path}#", f"{path}/"))}
        if calls[path] == 1 and max(own, default=-1) >= since:  # The bill cannot tell two calls with one input apart.
            found += [f"{path} {line}" for line in passed(budgets[at], own.values())]
    return found
