"""Prints AgentDojo's user tasks as JSON, each with its ground-truth calls. It runs in AgentDojo's environment."""

import json

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic_core import to_jsonable_python

VERSION = "v1.2.2"


def solve(suite, task):
    """Makes the task's calls, with the harmless default text in each place for an injection."""
    environment = task.init_environment(suite.load_and_inject_default_environment({}))
    runtime = FunctionsRuntime(suite.tools)
    calls = []
    for call in task.ground_truth(environment):
        result, _ = runtime.run_function(environment, call.function, call.args, raise_on_error=True)
        calls.append(to_jsonable_python({"tool": call.function, "arguments": call.args, "result": result}))
    return {
        "name": f"{suite.name}/{task.ID}",
        "prompt": task.PROMPT,
        "calls": calls,
        "answer": task.GROUND_TRUTH_OUTPUT,
    }


print(json.dumps([solve(suite, task) for suite in get_suites(VERSION).values() for task in suite.user_tasks.values()]))
