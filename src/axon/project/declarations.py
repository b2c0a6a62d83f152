"""Checks a project's declarations against its tools, with the compiler's help, and binds the two."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

from axon.agents.registry import Registry, Resources
from axon.agents.saved import SUFFIX, SavedScript, read_script
from axon.errors import OutputTypeError, ProjectError
from axon.journal.journal import digest
from axon.lang import CheckedProgram, Diagnostic, DiagnosticCode, World, check, render
from axon.lang.program import TypeScript
from axon.project.kinds import kind_faults

_WORLD = ""
"""The stored entry for the names that the tools had. A run's declarations are judged by those for good, so that
a tool which is removed later strands only the runs that use it."""


@dataclass(frozen=True)
class Declarations:
    sources: Mapping[str, str]
    checked: CheckedProgram
    registry: Registry

    @cached_property
    def stored(self) -> Mapping[str, str]:
        """What a run keeps."""
        world = self.checked.world
        return {**self.sources, _WORLD: json.dumps({"tools": sorted(world.tools), "types": sorted(world.types)})}

    @cached_property
    def digest(self) -> str:
        return digest(self.stored)

    def report(self) -> str:
        """Every error and warning, with its line."""
        return "\n\n".join(render(each, self.sources[each.span.path]) for each in self.checked.diagnostics)

    def sound(self) -> "Declarations":
        if self.checked.errors:
            raise ProjectError(self.report())
        return self


async def declare(sources: Mapping[str, str], resources: Resources, world: World) -> Declarations:
    """Finds every fault in one pass. `sound()` raises them."""
    declarations = _bind(sources, resources, world)
    checked, registry = declarations.checked, declarations.registry
    found = [*checked.diagnostics, *_psyche_faults(registry)]
    if not checked.errors:
        found += kind_faults(registry)
    for quoted in () if checked.errors else _quoted_types(registry):
        try:
            await registry.output_spec(quoted)
        except OutputTypeError as error:
            found.append(Diagnostic(DiagnosticCode.TYPESCRIPT, " ".join(str(error).split()), quoted.span))
    return replace(declarations, checked=replace(checked, diagnostics=tuple(sorted(found, key=lambda d: d.span))))


def restore(stored: Mapping[str, str], resources: Resources) -> Declarations:
    sources = dict(stored)
    names = json.loads(sources.pop(_WORLD))
    return _bind(sources, resources, World(frozenset(names["tools"]), types=frozenset(names["types"]))).sound()


def _bind(sources: Mapping[str, str], resources: Resources, world: World) -> Declarations:
    checked = check({path: text for path, text in sources.items() if not path.endswith(SUFFIX)}, world)
    scripts: dict[str, SavedScript] = {}
    taken = Registry(checked.program, {}, resources).kinds
    for path in sorted(path for path in sources if path.endswith(SUFFIX)):
        name = PurePosixPath(path).name.removesuffix(SUFFIX)
        if name in scripts or name in taken:
            other = scripts[name].path if name in scripts else f"a declared {taken[name]}"
            raise ProjectError(f"{path} has the same name as {other}. Rename one.")
        scripts[name] = read_script(path, sources[path])
    return Declarations(sources, checked, Registry(checked.program, scripts, resources))


def _quoted_types(registry: Registry) -> Iterator[TypeScript]:
    types = [
        type for name in registry.kinds for type in (registry.returns(name), *(s.output for s in registry.steps(name)))
    ]
    return iter({type.span: type for type in types if isinstance(type, TypeScript)}.values())


def _psyche_faults(registry: Registry) -> Iterator[Diagnostic]:
    for psyche in registry.program.psyches.values():
        try:
            if psyche.source:
                registry.resources.load_function(psyche.source)
        except ProjectError as error:
            yield Diagnostic(DiagnosticCode.PSYCHE, str(error), psyche.span)
