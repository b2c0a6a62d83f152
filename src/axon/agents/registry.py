"""A program's declarations, bound to a project's tools, types, scanners and memory."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from axon import typescript
from axon.agents.functions import bind_functions
from axon.agents.saved import SavedScript
from axon.capsule import ScriptLimits
from axon.engine.binding import ModelBinding
from axon.engine.catalogue import Action, Catalogue
from axon.engine.task import OutputSpec
from axon.errors import ProjectError
from axon.events import Kind
from axon.lang import program as declared
from axon.lang import types
from axon.lang.program import Program
from axon.lang.rules import permits
from axon.memory import Memories
from axon.shields import Detector, Scanner
from axon.tools.tool import Toolbox


@dataclass(frozen=True)
class Resources:
    """What a project has besides its declarations."""

    binding: ModelBinding
    limits: ScriptLimits
    toolbox: Toolbox
    memories: Callable[[], Memories]
    detector: Callable[[str], Detector]
    load_function: Callable[[str], Callable[..., Any]]


@dataclass(frozen=True)
class Registry:
    program: Program
    scripts: Mapping[str, SavedScript]
    resources: Resources
    _scanners: dict[str, Scanner] = field(default_factory=dict)

    @property
    def binding(self) -> ModelBinding:
        return self.resources.binding

    @cached_property
    def kinds(self) -> Mapping[str, Kind]:
        """Everything that can be run, by name."""
        groups: dict[Kind, Mapping[str, object]] = {
            "script": self.scripts,
            "agent": self.program.agents,
            "flow": self.program.flows,
            "ensemble": self.program.ensembles,
            "daemon": self.program.daemons,
        }
        return {name: kind for kind, names in groups.items() for name in names}

    @cached_property
    def types(self) -> Mapping[str, str]:
        return {**self.resources.toolbox.types, **(types.type_declarations(self.program) if self.program.types else {})}

    @cached_property
    def functions(self) -> Mapping[str, Action]:
        """The project's tools under their own names, and under those that `tool` declarations give them."""
        return bind_functions(self.resources.toolbox.tools, self.program.tools.values())

    @cached_property
    def for_requests(self) -> Catalogue:
        """A request cannot park for an approval, so what needs one is out of its scope."""
        own = (action for name, action in self.functions.items() if name not in self.program.tools)
        return Catalogue((action for action in own if not action.destructive), self.types)

    @cached_property
    def _every_tool(self) -> Catalogue:
        return Catalogue(self.functions.values(), self.types)

    @cached_property
    def bare(self) -> Catalogue:
        return Catalogue((), self.types)

    async def output_spec(self, type: declared.Type | str | None) -> OutputSpec | None:
        """For a declared type, or for one in TypeScript."""
        if type is None:
            return None
        if isinstance(type, str):
            if re.search(r"\btypeof\s", type):  # Spelled out, it holds in a phase with no tools too, such as `forge`.
                type = typescript.spelled_out(await typescript.contract(type, self._every_tool.scope))
            return OutputSpec(await typescript.contract(type, self.bare.scope))
        contract = await typescript.contract(types.typescript(type), self.bare.scope)
        return OutputSpec(contract, lambda value: types.violations(value, type, self.program))

    async def scanner(self, shield: declared.Shield) -> Scanner:
        if shield.name not in self._scanners:
            detectors: dict[str, Detector] = {scan: self.resources.detector(scan) for scan in shield.scan}
            scanner = Scanner(shield.scan, shield.redact, shield.confidence_threshold, detectors)
            await scanner.prepare()
            self._scanners[shield.name] = scanner
        return self._scanners[shield.name]

    def shielded(self, name: str) -> bool:
        """Whether a shield may come to see what `name` is given."""
        return any(agent.shield for agent in self.agents_of(name))

    def agents_of(self, name: str) -> list[declared.Agent]:
        return [self.program.agents[found] for found in self.reachable(name) if found in self.program.agents]

    def returns(self, name: str) -> declared.Type | None:
        program = self.program
        found = program.agents.get(name) or program.flows.get(name) or program.ensembles.get(name)
        return found.returns if found else None

    def strategy(self, agent: declared.Agent) -> Callable[..., Any]:
        if agent.psyche is None:
            raise ProjectError(f"The agent {agent.name} has no psyche.")
        return self.resources.load_function(self.program.psyches[agent.psyche].source)

    def reachable(self, name: str) -> set[str]:
        """The name, and all that can be run from it."""
        found, waiting = set(), [name]
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self._callees(name)
        return found

    def functions_of(self, target: declared.Target) -> list[Action]:
        """The functions that an entry of `tools:` or a step names. A flow or an agent is none."""
        if target.kind == "namespace":
            return [action for name, action in self.functions.items() if name.startswith(f"{target.name}.")]
        if target.kind in ("tool", "function") and target.name in self.functions:
            return [self.functions[target.name]]
        return []

    def tools_reached(self, name: str) -> list[Action]:
        """The functions that can be called from `name`, itself or through others, past the shields on the way."""
        reached: list[Action] = []
        seen: set[tuple[str, frozenset[str]]] = set()
        waiting = [(name, frozenset[str]())]
        while waiting:
            name, shields = place = waiting.pop()
            if place in seen:
                continue
            seen.add(place)
            if (agent := self.program.agents.get(name)) and agent.shield:
                shields |= {agent.shield}
            for target in self._targets(name):
                reached += (action for action in self.functions_of(target) if self._permit(shields, action.names))
                if target.name in self.kinds and self._permit(shields, [target.name]):
                    waiting.append((target.name, shields))
            if ensemble := self.program.ensembles.get(name):
                waiting += ((member, shields) for member in ensemble.agents)
        return reached

    def _permit(self, shields: Iterable[str], names: Collection[str]) -> bool:
        return all(permits(self.program.shields[shield], names) for shield in shields)

    def _targets(self, name: str) -> Iterator[declared.Target]:
        if agent := self.program.agents.get(name):
            yield from agent.tools
        yield from (step.target for step in self.steps(name) if isinstance(step, declared.CallStep))

    def _callees(self, name: str) -> Iterator[str]:
        yield from (target.name for target in self._targets(name))
        if ensemble := self.program.ensembles.get(name):
            yield from ensemble.agents

    def steps(self, name: str) -> Iterator[declared.AskStep | declared.CallStep]:
        """Every step of a flow or a daemon, however deep."""
        flow, daemon = self.program.flows.get(name), self.program.daemons.get(name)
        waiting = [*(flow.body if flow else ())]
        waiting += (statement for listener in (daemon.listeners if daemon else ()) for statement in listener.body)
        while waiting:
            match statement := waiting.pop():
                case declared.AskStep() | declared.CallStep():
                    yield statement
                case declared.If():
                    waiting += [*statement.then, *statement.otherwise]
                case declared.For():
                    waiting += statement.body
