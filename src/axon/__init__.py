"""A runtime for LLM agents: typed requests, declared agents, hard budgets and an audit chain.

Importing it starts nothing and reads nothing. Each name loads when it is first used.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from axon.errors import (
    AxonError,
    BudgetExhausted,
    ConfigError,
    Conflict,
    DamagedRun,
    DeclarationError,
    InvalidInput,
    ModelError,
    OutputError,
    OutputTypeError,
    ProjectError,
    ShieldBreach,
    StorageError,
    ToolDefinitionError,
    ToolError,
    UnknownName,
    UnknownRun,
)

_HOMES = {
    "Agent": "axon.project.definitions",
    "Axon": "axon.app",
    "Context": "axon.tools.context",
    "Conversation": "axon.engine.conversation",
    "Image": "axon.images",
    "Mind": "axon.agents.mind",
    "Model": "axon.models.model",
    "Run": "axon.journal.runs",
    "RunStream": "axon.project.streams",
    "Script": "axon.app",
    "Shield": "axon.project.definitions",
    "Tool": "axon.project.definitions",
    "Usage": "axon.usage",
    "idempotency_key": "axon.tools.marks",
    "once": "axon.tools.marks",
    "read_only": "axon.tools.marks",
    "repeatable": "axon.tools.marks",
    "untrusted": "axon.tools.marks",
}

__all__ = [
    "Agent",
    "Axon",
    "AxonError",
    "BudgetExhausted",
    "ConfigError",
    "Conflict",
    "Context",
    "Conversation",
    "DamagedRun",
    "DeclarationError",
    "Image",
    "InvalidInput",
    "Mind",
    "Model",
    "ModelError",
    "OutputError",
    "OutputTypeError",
    "ProjectError",
    "Run",
    "RunStream",
    "Script",
    "Shield",
    "ShieldBreach",
    "StorageError",
    "Tool",
    "ToolDefinitionError",
    "ToolError",
    "UnknownName",
    "UnknownRun",
    "Usage",
    "audit",
    "cancel",
    "compile",
    "follow",
    "get_run",
    "idempotency_key",
    "once",
    "prune",
    "read_only",
    "repeatable",
    "request",
    "request_sync",
    "resume",
    "review",
    "run",
    "runs",
    "script",
    "stream",
    "untrusted",
    "verify",
]

if TYPE_CHECKING:
    from axon.agents.mind import Mind
    from axon.app import Axon, Script
    from axon.app import here as _here
    from axon.engine.conversation import Conversation
    from axon.images import Image
    from axon.journal.runs import Run
    from axon.models.model import Model
    from axon.project.definitions import Agent, Shield, Tool
    from axon.project.streams import RunStream
    from axon.tools.context import Context
    from axon.tools.marks import idempotency_key, once, read_only, repeatable, untrusted
    from axon.usage import Usage

    request, request_sync, stream = _here.request, _here.request_sync, _here.stream
    run, resume, review, cancel = _here.run, _here.resume, _here.review, _here.cancel
    runs, audit, verify, prune = _here.runs, _here.audit, _here.verify, _here.prune
    get_run, follow = _here.get_run, _here.follow
    compile, script = _here.compile, _here.script
else:

    class _Package(ModuleType):
        """This package, in which `runs` stays the function of the API when the subpackage `axon.runs` is imported."""

        def __setattr__(self, name, value):
            if not (name == "runs" and isinstance(value, ModuleType)):
                super().__setattr__(name, value)

    sys.modules[__name__].__class__ = _Package

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'axon' has no attribute {name!r}")
        if problem := import_module("axon.platforms").platform_problem():
            raise ConfigError(problem)
        home = import_module(_HOMES[name]) if name in _HOMES else import_module("axon.app").here
        globals()[name] = getattr(home, name)
        return globals()[name]

    def __dir__():
        return __all__
