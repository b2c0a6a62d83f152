"""Checks a project's declarations against its tools, with the compiler's help, and binds the two."""

import json
import linecache
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from axon.agents.registry import Registry, Resources, models_of, steps_of
from axon.agents.saved import SUFFIX, SavedScript, read_script, script_name
from axon.errors import CheckFailed, DeclarationError, OutputTypeError, ProjectError
from axon.journal.journal import digest
from axon.lang import CheckedProgram, Diagnostic, DiagnosticCode, World, check, embedded, render
from axon.lang.embedded import EmbeddedBlock
from axon.lang.program import TypeScript
from axon.project.kinds import kind_faults

_WORLD = ""
"""The stored entry for the names that the tools had. A run's declarations are judged by those for good, so that
a tool which is removed later strands only the runs that use it."""

_PYTHON = "<python>"
"""The stored entry for the declarations that were made in Python."""


@dataclass(frozen=True)
class Declarations:
    """One version of a project's `.axon` files and saved scripts: their texts, their faults, and their registry."""

    sources: Mapping[str, str]
    """The texts, by path."""
    checked: CheckedProgram
    registry: Registry
    blocks: Sequence[EmbeddedBlock] = ()
    """The declarations that were made in Python."""

    @cached_property
    def stored(self) -> Mapping[str, str]:
        """The texts that the journal keeps for a run, from which `restore` brings this version back."""
        world = self.checked.world
        stored = {**self.sources, _WORLD: json.dumps({"tools": sorted(world.tools), "types": sorted(world.types)})}
        if self.blocks:
            stored[_PYTHON] = embedded.dumps(self.blocks)
        return stored

    @cached_property
    def digest(self) -> str:
        """The hash that names this version."""
        return digest(self.stored)

    def report(self) -> str:
        """Every error and warning, with its line."""
        diagnostics = self.checked.diagnostics
        return "\n\n".join(render(diagnostic, self._text_of(diagnostic.span.path)) for diagnostic in diagnostics)

    def _text_of(self, path: str) -> str:
        if path in self.sources:
            return self.sources[path]
        return "".join(linecache.getlines(path))

    def raise_if_faulty(self) -> None:
        """Raises `CheckFailed` if there is any error."""
        if self.checked.errors:
            raise CheckFailed(self.report())


async def declare(
    sources: Mapping[str, str],
    blocks: Sequence[EmbeddedBlock],
    *,
    resources: Resources,
    world: World,
    fault_of_model: Callable[[str], str | None],
) -> Declarations:
    """Checks and binds a project's texts. It finds every fault in one pass, and raises none of them."""
    declarations = _bind(sources, blocks, resources, world)
    checked = declarations.checked
    registry = declarations.registry
    diagnostics = [*checked.diagnostics, *_psyche_faults(registry), *_model_faults(registry, fault_of_model)]
    if not checked.errors:
        diagnostics += kind_faults(registry)
        diagnostics += await _type_faults(registry)
    diagnostics.sort(key=lambda diagnostic: diagnostic.span)
    return replace(declarations, checked=replace(checked, diagnostics=tuple(diagnostics)))


def restore(stored: Mapping[str, str], resources: Resources) -> Declarations:
    """The version that a run stored, bound to today's tools."""
    sources = dict(stored)
    names = json.loads(sources.pop(_WORLD))
    blocks = embedded.loads(sources.pop(_PYTHON, "[]"))
    declarations = _bind(sources, blocks, resources, World(frozenset(names["tools"]), types=frozenset(names["types"])))
    declarations.raise_if_faulty()
    return declarations


def _bind(
    sources: Mapping[str, str], blocks: Sequence[EmbeddedBlock], resources: Resources, world: World
) -> Declarations:
    checked = check({path: text for path, text in sources.items() if not path.endswith(SUFFIX)}, world, blocks)
    declared = Registry(checked.program, {}, resources)
    scripts: dict[str, SavedScript] = {}
    for path in sorted(path for path in sources if path.endswith(SUFFIX)):
        name = script_name(path)
        if name in scripts or name in declared.runnables:
            other = scripts[name].path if name in scripts else declared.describe(name)
            raise DeclarationError(f"{path} has the same name as {other}. Rename one.")
        scripts[name] = read_script(path, sources[path])
    return Declarations(sources, checked, Registry(checked.program, scripts, resources), blocks)


async def _type_faults(registry: Registry) -> list[Diagnostic]:
    """The faults of the output types that are written in TypeScript, which only the compiler can find."""
    types = []
    for name, runnable in registry.runnables.items():
        types.append(registry.returns(name))
        types += (step.output for step in steps_of(runnable))
    by_place = {type.span: type for type in types if isinstance(type, TypeScript)}
    faults = []
    for span, type in by_place.items():
        try:
            await registry.output_spec(type)
        except OutputTypeError as error:
            faults.append(Diagnostic(DiagnosticCode.TYPESCRIPT, " ".join(str(error).split()), span))
    return faults


def _model_faults(registry: Registry, fault_of_model: Callable[[str], str | None]) -> Iterator[Diagnostic]:
    choices = [choice for runnable in registry.runnables.values() for choice in models_of(runnable)]
    for span, name in {choice.span: choice.text for choice in choices if choice}.items():
        if advice := fault_of_model(name):
            hint = advice[0].lower() + advice[1:].removesuffix(".")
            yield Diagnostic(DiagnosticCode.UNKNOWN_NAME, f"there is no model called `{name}`", span, hint)


def _psyche_faults(registry: Registry) -> Iterator[Diagnostic]:
    for psyche in registry.program.psyches.values():
        try:
            if psyche.source:
                registry.resources.load_function(psyche.source)
        except ProjectError as error:
            yield Diagnostic(DiagnosticCode.PSYCHE, str(error), psyche.span)
