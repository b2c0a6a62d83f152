"""`Registry`, which holds all that a project can run, and `Runnable`, the closed union of those things."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeAlias

from axon import typescript
from axon.agents.actions import bind_functions
from axon.agents.computed_fields import computed_fields_of
from axon.agents.saved import SavedScript
from axon.capsule import ScriptLimits
from axon.engine.binding import ModelBinding
from axon.engine.catalogue import Action, Catalogue
from axon.engine.output import ComputedFields, OutputSpec, Validator
from axon.errors import ConfigError, DeclarationError, InvalidInput, UnknownName
from axon.events import Kind
from axon.journal.spending import SpendingLimits
from axon.lang import types
from axon.lang.literals import literals_of
from axon.lang.names import unreserved
from axon.lang.program import (
    AgentBlock,
    AskStep,
    CallStep,
    Daemon,
    Ensemble,
    Flow,
    For,
    If,
    ModelName,
    Program,
    ShieldBlock,
    Statement,
    Target,
    Type,
    TypeScript,
    permits,
)
from axon.memory import Memories
from axon.shields import Detector, Scanner
from axon.suggestions import did_you_mean
from axon.tools.tool import Toolbox
from axon.values import Json

Runnable: TypeAlias = AgentBlock | Flow | Ensemble | Daemon | SavedScript
"""Anything that a run can be of."""


def kind_of(runnable: Runnable) -> Kind:
    """The word by which events and listings say what something is."""
    match runnable:
        case AgentBlock():
            return "agent"
        case Flow():
            return "flow"
        case Ensemble():
            return "ensemble"
        case Daemon():
            return "daemon"
        case SavedScript():
            return "script"


def _unchanged(action: Action) -> Action:
    return action


@dataclass(frozen=True)
class Resources:
    """What a project has besides its declarations. The functions open their parts on first use."""

    model: Callable[[str | None], ModelBinding]
    """Gives the model of that name or, for None, the project's default."""
    currency: str
    spending_limits: SpendingLimits
    limits: ScriptLimits
    toolbox: Toolbox
    memories: Callable[[], Memories]
    detector: Callable[[str], Detector]
    """Gives the detector for the scan of that name."""
    load_function: Callable[[str], Callable[..., Any]]
    """Gives the Python function that a declaration or a setting names."""
    agents_only: frozenset[str] = frozenset()
    """The names of the functions that were given only to agents."""
    validators: Mapping[str, Validator] = field(default_factory=dict)
    """Those of the agents' Python types, by the keys that the declarations have for them."""
    rule_functions: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    """The functions that were given as `approve_when`, by the keys that the declarations have for them."""
    intercept: Callable[[Action], Action] = _unchanged
    """Gives the action that takes the place of a tool's. A test uses it to record calls and to fake tools."""


@dataclass(frozen=True)
class Registry:
    """One version of a project's declarations and saved scripts, bound to its tools, types, scanners and memory."""

    program: Program
    scripts: Mapping[str, SavedScript]
    resources: Resources
    _scanners: dict[str, Scanner] = field(default_factory=dict)
    _catalogues: dict[tuple[str, ...], Catalogue] = field(default_factory=dict)

    def model(self, choice: ModelName | None = None) -> ModelBinding:
        """The model that a declaration chooses or, if it chooses none, the project's default."""
        if choice is None:
            return self.resources.model(None)
        return self.resources.model(choice.text)

    # What can be run

    @cached_property
    def runnables(self) -> Mapping[str, Runnable]:
        """Everything that can be run, by name."""
        program = self.program
        return {**self.scripts, **program.agents, **program.flows, **program.ensembles, **program.daemons}

    @cached_property
    def kinds(self) -> Mapping[str, Kind]:
        """The kind of each runnable, by name."""
        return {name: kind_of(runnable) for name, runnable in self.runnables.items()}

    def runnable(self, name: str) -> Runnable:
        """What a caller means by a name. Raises `UnknownName` if the project has no such thing."""
        if runnable := self.runnables.get(name):
            return runnable
        otherwise = "`axon init` writes an example."
        if self.runnables:
            otherwise = f"This project has: {', '.join(sorted(self.runnables))}."
        advice = did_you_mean(name, self.runnables, otherwise=otherwise)
        raise UnknownName(f"There is no agent, flow, ensemble or saved script named {name!r}. {advice}")

    def describe(self, name: str) -> str:
        """What has a name, for a message that says the name is taken."""
        runnable = self.runnables[name]
        if isinstance(runnable, SavedScript):
            return runnable.path
        return f"a declared {kind_of(runnable)}"

    def returns(self, name: str) -> Type | None:
        """The type that an agent, a flow or an ensemble is declared to return."""
        runnable = self.runnables.get(name)
        if isinstance(runnable, AgentBlock | Flow | Ensemble):
            return runnable.returns
        return None

    def psyche_of(self, agent: AgentBlock) -> Callable[..., Any]:
        """The Python function that an agent has as its strategy."""
        if agent.psyche is None:
            raise DeclarationError(f"The agent {agent.name} has no psyche.")
        return self.resources.load_function(self.program.psyches[agent.psyche].source)

    # Tools and types

    @cached_property
    def types(self) -> Mapping[str, str]:
        """The TypeScript declarations of the tools' types and of the declared ones, by name."""
        if not self.program.types:
            return self.resources.toolbox.types
        return {**self.resources.toolbox.types, **types.type_declarations(self.program)}

    @cached_property
    def functions(self) -> Mapping[str, Action]:
        """The project's tools under their own names, and under those that `tool` blocks give them."""
        resources = self.resources
        actions = bind_functions(resources.toolbox.tools, self.program.tools.values(), resources.rule_functions)
        return {name: resources.intercept(action) for name, action in actions.items()}

    @property
    def functions_by_own_name(self) -> list[Action]:
        """The project's tools, without the further names that `tool` blocks give them, and those only for agents."""
        names = (tool.name for tool in self.resources.toolbox.tools)
        return [self.functions[name] for name in names if name not in self.resources.agents_only]

    def functions_of(self, target: Target) -> list[Action]:
        """The functions that an entry of `tools:` or a step names. A flow or an agent is none."""
        if target.kind == "namespace":
            return [action for name, action in self.functions.items() if name.startswith(f"{target.name}.")]
        if target.kind in ("tool", "function") and target.name in self.functions:
            return [self.functions[target.name]]
        return []

    @cached_property
    def for_requests(self) -> Catalogue:
        """What a request may call. It cannot park for an approval, so that leaves out the destructive tools."""
        return Catalogue((action for action in self.functions_by_own_name if not action.destructive), self.types)

    def for_request_with(self, names: Sequence[str]) -> Catalogue:
        """What a request may call that names its tools and namespaces. Raises `UnknownName` for any other name."""
        actions: list[Action] = []
        for name in map(unreserved, names):
            named = self.functions_of(Target(name, "function")) or self.functions_of(Target(name, "namespace"))
            if not named:
                advice = did_you_mean(name, self.functions, otherwise="Give it to the project: Axon(tools=[…]).")
                raise UnknownName(f"There is no tool named {name!r}. {advice}")
            if name in self.functions and named[0].destructive:
                raise InvalidInput(f"Each call of {name} needs an approval, which a request cannot wait for.")
            actions += (action for action in named if not action.destructive)
        return Catalogue(actions, self.types)

    def catalogue_of(self, agent: AgentBlock, actions: Sequence[Action]) -> Catalogue:
        """The catalogue of an agent with no memory. `actions` are those of its `tools:` that the shields permit."""
        names = (agent.name, *(action.tool.name for action in actions))
        if names not in self._catalogues:
            self._catalogues[names] = Catalogue(actions, self.types)
        return self._catalogues[names]

    @cached_property
    def types_only(self) -> Catalogue:
        """The catalogue with all the types, and nothing to call."""
        return Catalogue((), self.types)

    @cached_property
    def _every_tool(self) -> Catalogue:
        return Catalogue(self.functions.values(), self.types)

    async def output_spec(self, type: Type | str | None) -> OutputSpec | None:
        """Compiles a declared type, or one in TypeScript. None, which stands for prose, stays None."""
        if type is None:
            return None
        if not isinstance(type, str):
            contract = await typescript.contract(types.typescript(type), self.types_only.scope)
            if isinstance(type, TypeScript) and type.python_type:
                return OutputSpec(contract, self._validator(type.python_type))
            return OutputSpec(contract, partial(self._violations, type), await self._computed_fields(contract.text))
        if re.search(r"\btypeof\s", type):  # Spelled out, it holds in a phase with no tools too, such as `forge`.
            type = typescript.spelled_out(await typescript.contract(type, self._every_tool.scope))
        contract = await typescript.contract(type, self.types_only.scope)
        return OutputSpec(contract, computed=await self._computed_fields(type))

    async def _computed_fields(self, text: str) -> ComputedFields | None:
        classes = self.resources.toolbox.computing_classes
        if not classes:
            return None
        not_hidden = {name: cls for name, cls in classes.items() if name not in self.program.types}
        return await computed_fields_of(text, not_hidden, self.types_only.scope)

    def _validator(self, python_type: str) -> Validator:
        if python_type not in self.resources.validators:
            raise ConfigError(
                f"This run needs the Python type {python_type}, which this process lacks. "
                "Continue it with the `Axon` that started it. For a command, name that object as `app` in axon.toml."
            )
        return self.resources.validators[python_type]

    def _violations(self, type: Type, value: Json) -> Sequence[str]:
        return types.violations(value, type, self.program)

    async def scanner(self, shield: ShieldBlock) -> Scanner:
        """The scanner for a shield, with its detectors loaded."""
        if shield.name not in self._scanners:
            detectors: dict[str, Detector] = {scan: self.resources.detector(scan) for scan in shield.scan}
            scanner = Scanner(shield.scan, shield.redact, shield.confidence_threshold, detectors, allow=shield.allow)
            await scanner.prepare()
            self._scanners[shield.name] = scanner
        return self._scanners[shield.name]

    # What calls what

    def reachable(self, name: str) -> list[Runnable]:
        """The runnable of this name, and all that can be run from it."""
        found: dict[str, Runnable] = {}
        waiting = [name]
        while waiting:
            runnable = self.runnables.get(waiting.pop())
            if runnable and runnable.name not in found:
                found[runnable.name] = runnable
                waiting += (target.name for target in targets_of(runnable))
                waiting += _members_of(runnable)
        return list(found.values())

    def literals_reached(self, name: str) -> Iterator[Json]:
        """The literals of the flows and the listeners among what is `reachable` from a name."""
        for runnable in self.reachable(name):
            if isinstance(runnable, Flow | Daemon):
                yield from literals_of(runnable)

    def agents_reached(self, name: str) -> list[AgentBlock]:
        """The agents among what is `reachable` from a name."""
        return [runnable for runnable in self.reachable(name) if isinstance(runnable, AgentBlock)]

    def shield_of(self, name: str) -> ShieldBlock | None:
        """The shield that the agent or flow of this name declares, if it declares one."""
        runnable = self.runnables.get(name)
        if isinstance(runnable, AgentBlock | Flow) and runnable.shield:
            return self.program.shields[runnable.shield]
        return None

    def shields_reached(self, name: str) -> list[ShieldBlock]:
        """The shields of the agents and flows that are `reachable` from a name, each once."""
        shields = (self.shield_of(runnable.name) for runnable in self.reachable(name))
        return list({shield.name: shield for shield in shields if shield}.values())

    def shielded(self, name: str) -> bool:
        """Whether a shield may come to see what `name` is given."""
        return bool(self.shields_reached(name))

    @cached_property
    def has_untrusted_marks(self) -> bool:
        """Whether any tool or agent of the project is marked untrusted."""
        has_tool = any(action.tool.untrusted for action in self.functions.values())
        return has_tool or any(agent.trust for agent in self.program.agents.values())

    def may_answer_untrusted(self, name: str) -> bool:
        """Whether `name` can reach an untrusted tool or agent."""
        if not self.has_untrusted_marks:
            return False
        has_tool = any(action.tool.untrusted for action in self.tools_reached(name))
        return has_tool or any(agent.trust for agent in self.agents_reached(name))

    def tools_reached(self, name: str) -> list[Action]:
        """The functions that can be called from `name`, itself or through others, past the shields on the way."""
        reached: list[Action] = []
        seen: set[tuple[str, frozenset[str]]] = set()
        waiting = [(name, frozenset[str]())]
        while waiting:
            name, shields = waiting.pop()
            runnable = self.runnables.get(name)
            if runnable is None or (name, shields) in seen:
                continue
            seen.add((name, shields))
            if shield := self.shield_of(name):
                shields |= {shield.name}
            for target in targets_of(runnable):
                reached += (action for action in self.functions_of(target) if self._permit(shields, action.names))
                if self._permit(shields, [target.name]):
                    waiting.append((target.name, shields))
            waiting += ((member, shields) for member in _members_of(runnable))
        return reached

    def _permit(self, shields: Iterable[str], names: Collection[str]) -> bool:
        return all(permits(self.program.shields[shield], names) for shield in shields)


def steps_of(runnable: Runnable) -> Iterator[AskStep | CallStep]:
    """Every step of a flow or a daemon, however deep."""
    waiting: list[Statement] = []
    if isinstance(runnable, Flow):
        waiting += runnable.body
    elif isinstance(runnable, Daemon):
        waiting += (statement for listener in runnable.listeners for statement in listener.body)
    while waiting:
        match statement := waiting.pop():
            case AskStep() | CallStep():
                yield statement
            case If():
                waiting += [*statement.then, *statement.otherwise]
            case For():
                waiting += statement.body


def models_of(runnable: Runnable) -> list[ModelName | None]:
    """The models that an agent or the steps of a flow or a daemon call. None stands for the project's default."""
    if isinstance(runnable, AgentBlock):
        return [runnable.model, runnable.ask_model or runnable.model]
    return [step.model for step in steps_of(runnable) if isinstance(step, AskStep)]


def targets_of(runnable: Runnable) -> list[Target]:
    """What an agent lists as its tools, or what the steps of a flow or a daemon call."""
    if isinstance(runnable, AgentBlock):
        return list(runnable.tools)
    return [step.target for step in steps_of(runnable) if isinstance(step, CallStep)]


def _members_of(runnable: Runnable) -> Sequence[str]:
    if isinstance(runnable, Ensemble):
        return runnable.agents
    return ()
