"""`PythonParts`, which sorts what a caller gives an `Axon` into functions, declarations and types."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any, Self

from axon.errors import DeclarationError, OutputTypeError, ToolDefinitionError
from axon.lang.embedded import EmbeddedBlock, EmbeddedValue
from axon.models.model import Model
from axon.project.definitions import Agent, Definition, Shield, Tool
from axon.project.outputs import CallerType
from axon.project.type_names import spelling_of

Function = Callable[..., object]

_DURATIONS = ("max_time", "timeout", "expires")
_CALLEES = ("tools", "allow_tools", "deny_tools", "reveal")


@dataclass(frozen=True)
class PythonParts:
    """What a project gets from Python, besides what its folder holds."""

    model: str | Model | None = None
    """The default model, in place of the configured one."""
    models: Mapping[str, Model] = field(default_factory=dict)
    functions: Sequence[Function] = ()
    agents_only: frozenset[str] = frozenset()
    """The names of the functions that were given only to agents, which a request or a saved script does not get."""
    blocks: Sequence[EmbeddedBlock] = ()
    output_types: Mapping[str, CallerType] = field(default_factory=dict)
    """The agents' Python types, by the keys that `blocks` has for them."""
    rule_functions: Mapping[str, Function] = field(default_factory=dict)
    """The functions that were given as `approve_when`, by the keys that `blocks` has for them."""
    agents: Sequence[Agent[Any]] = ()
    tool_names: Mapping[Tool, str] = field(default_factory=dict)
    """The name of each `Tool`."""

    @classmethod
    def of(
        cls,
        *,
        model: str | Model | None,
        models: Mapping[str, Model] | None,
        tools: Iterable[Function | Tool],
        agents: Iterable[Agent[Any]],
        shields: Iterable[Shield],
    ) -> Self:
        """The parts that the arguments of `Axon` give. Raises `DeclarationError` for a value that no field takes."""
        collector = _Collector()
        for tool in tools:
            collector.add_tool(tool)
        offered = len(collector.functions)
        for shield in shields:
            collector.add_shield(_required(shield, Shield, "shields"), default_name=None)
        for agent in agents:
            collector.add_agent(_required(agent, Agent, "agents"))
        return cls(
            model=model,
            models=dict(models or {}),
            functions=tuple(collector.functions),
            agents_only=frozenset(map(_tool_name, collector.functions[offered:])),
            blocks=tuple(collector.blocks),
            output_types=collector.output_types,
            rule_functions=collector.rule_functions,
            agents=tuple(each for each in collector.names if isinstance(each, Agent)),
            tool_names={each: name for each, name in collector.names.items() if isinstance(each, Tool)},
        )


class _Collector:
    """Follows declarations to all that they refer to, and takes each thing once."""

    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.blocks: list[EmbeddedBlock] = []
        self.output_types: dict[str, CallerType] = {}
        self.rule_functions: dict[str, Function] = {}
        self.names: dict[Definition, str] = {}

    def add_tool(self, tool: Function | Tool) -> None:
        """Takes one entry of `Axon(tools=…)`."""
        if isinstance(tool, Tool):
            self._add_tool_block(tool)
        elif tool not in self.functions:
            self.functions.append(tool)

    def add_agent(self, agent: Agent[Any]) -> str:
        """Takes an agent, and returns its name."""
        if agent not in self.names:
            self.names[agent] = agent.name
            fields = self._fields(agent)
            if output := self._output(agent):
                fields["return"] = output
            self._add_block(EmbeddedBlock("agent", agent.name, fields, span=agent.span))
        return agent.name

    def add_shield(self, shield: Shield, default_name: str | None) -> str:
        """Takes a shield, and returns its name."""
        if shield not in self.names:
            name = shield.given_name or default_name
            if name is None:
                raise shield.error('A shield that belongs to no agent needs a name: Shield("Guard", …).')
            self.names[shield] = name
            self._add_block(EmbeddedBlock("shield", name, self._fields(shield), span=shield.span))
        return self.names[shield]

    def _add_tool_block(self, tool: Tool) -> str:
        if tool not in self.names:
            source = self._callee_name(tool, tool.source)
            name = tool.given_name or source
            self.names[tool] = name
            fields = {**self._fields(tool), "source": EmbeddedValue("string", source)}
            self._add_block(EmbeddedBlock("tool", name, fields, span=tool.span))
        return self.names[tool]

    def _add_block(self, block: EmbeddedBlock) -> None:
        if block not in self.blocks:  # Two agents may each spell out the same `Tool`.
            self.blocks.append(block)

    def _callee_name(self, owner: Definition, callee: object) -> str:
        match callee:
            case str():
                return callee
            case Tool():
                return self._add_tool_block(callee)
            case Agent():
                return self.add_agent(callee)
        try:
            name = _tool_name(callee)
        except ToolDefinitionError as error:
            raise owner.error(str(error)) from None
        assert callable(callee)
        self.add_tool(callee)
        return name

    def _fields(self, owner: Definition) -> dict[str, EmbeddedValue]:
        for key in owner.fields:
            if isinstance(owner, Agent) and key.startswith(("return", "output", "result", "response")):
                raise owner.error(f"There is no field `{key}`. In Python, an agent's type is its `output`.")
        return {key: self._field(owner, key, value) for key, value in owner.fields.items()}

    def _field(self, owner: Definition, key: str, value: object) -> EmbeddedValue:
        if key == "shield" and isinstance(value, Shield):
            return EmbeddedValue("string", self.add_shield(value, default_name=f"{self.names[owner]}Shield"))
        if key in _CALLEES and isinstance(value, list | tuple):
            return _plain(owner, key, [self._callee_name(owner, callee) for callee in value])
        if key == "approve_when":
            return self._rule(owner, value)
        if key in _DURATIONS:
            return _duration(owner, key, value)
        return _plain(owner, key, value)

    def _rule(self, tool: Definition, rule: object) -> EmbeddedValue:
        if isinstance(rule, str):
            return EmbeddedValue("rule", rule)
        if not callable(rule):
            raise tool.error('`approve_when` takes a rule, such as "amount > 100", or a function.')
        key = self.names[tool]
        if self.rule_functions.setdefault(key, rule) != rule:
            raise tool.error(f"`{key}` is given two different rules. Share one `Tool` between the agents.")
        return EmbeddedValue("rule function", getattr(rule, "__name__", type(rule).__name__), key=key)

    def _output(self, agent: Agent[Any]) -> EmbeddedValue | None:
        output = agent.output
        if output is None or output is str:
            return None
        if isinstance(output, str):
            # As a word, the name of a declared type brings its ranges, which TypeScript cannot express.
            is_name = output.isidentifier() and output[0].isupper()
            return EmbeddedValue("word" if is_name else "string", output)
        try:
            output_type = CallerType.of_output(output)
        except OutputTypeError as error:
            raise agent.error(str(error)) from None
        # The key names no module, since a file's name is `__main__` in one process and its own in the next.
        # It names the agent, since two agents may each have a type of one name.
        key = f"{spelling_of(output, with_modules=False)} of the agent {agent.name}"
        self.output_types[key] = output_type
        first = next(each for each in self.names if isinstance(each, Agent) and each.output == output)
        return EmbeddedValue("python type", output_type.text or "", items=(EmbeddedValue("word", first.name),), key=key)


def _duration(owner: Definition, key: str, value: object) -> EmbeddedValue:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    plain = _plain(owner, key, value)
    if plain.kind == "number":
        return EmbeddedValue("quantity", f"{plain.text}s")
    if plain.kind == "string":
        return EmbeddedValue("quantity", plain.text)
    return plain


def _plain(owner: Definition, key: str, value: object) -> EmbeddedValue:
    if isinstance(value, str):
        return EmbeddedValue("string", str.__str__(value))
    if isinstance(value, list | tuple):
        return EmbeddedValue("list", items=tuple(_plain(owner, key, item) for item in value))
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value))
        if number.is_finite():
            return EmbeddedValue("number", format(number, "f"))
    if isinstance(value, Model):
        raise owner.error(f"`{key}` takes a model's name. Give the object a name in Axon(models=…).")
    raise owner.error(f"`{key}` cannot take this {type(value).__name__}.")


def _required(given: object, kind: type[Any], argument: str) -> Any:
    if not isinstance(given, kind):
        raise DeclarationError(f"`{argument}` takes axon.{kind.__name__} objects, and not {type(given).__name__}.")
    return given


def _tool_name(function: object) -> str:
    from axon.tools.python import tool_name

    return tool_name(function)
