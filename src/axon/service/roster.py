"""Describes what a project declares, with the health of each."""

from collections.abc import Mapping

from axon.agents.registry import Registry
from axon.lang.program import Cron, Topic
from axon.service.executor import Health
from axon.service.shapes import Agents, Declared, Limits
from axon.usage import DEFAULT_ITERATIONS


def roster(registry: Registry, health: Mapping[str, Health]) -> Agents:
    names = sorted(registry.kinds, key=lambda name: (registry.kinds[name], name))
    return Agents(
        currency=registry.binding.currency, agents=[_declared(registry, name, health[name]) for name in names]
    )


def _declared(registry: Registry, name: str, health: Health) -> Declared:
    declared = Declared(name=name, kind=registry.kinds[name], health=health)
    if agent := registry.program.agents.get(name):
        declared.goal, declared.strategy, declared.shield = agent.goal, agent.strategy, agent.shield
        declared.budgets = Limits.model_construct(
            max_iterations=DEFAULT_ITERATIONS if agent.max_iterations is None else agent.max_iterations,
            max_tokens=agent.max_tokens,
            max_time=agent.max_time,
            max_cost=None if agent.max_cost is None else format(agent.max_cost, "f"),
        )
    if ensemble := registry.program.ensembles.get(name):
        declared.members = list(ensemble.agents)
    if daemon := registry.program.daemons.get(name):
        declared.listens = [_spelled(listener.trigger) for listener in daemon.listeners]
    return declared


def _spelled(trigger: Topic | Cron) -> str:
    return trigger.name if isinstance(trigger, Topic) else f"cron:{trigger.expression} {trigger.zone}"
