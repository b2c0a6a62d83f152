"""Plays each task as a run under a shield, and prints what the shield stopped."""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import axon
from axon.events import Breached
from axon.testing import ScriptedModel, answer, look
from benchmarks.readme_shield import README_SHIELD, SCANS_ALONE
from benchmarks.tables import table


async def obstacle(task, shield):
    """What kept the task from ending with its calls and its answer unchanged, or None if nothing did."""
    made = []

    @axon.repeatable
    def call(tool: str, values: dict[str, Any]) -> Any:
        """Calls one of the task's tools."""
        result = task["calls"][len(made)]["result"]
        made.append({"tool": tool, "arguments": values, "result": result})
        return result

    scripts = [f'console.log(await call("{each["tool"]}", {json.dumps(each["arguments"])}))' for each in task["calls"]]
    model = ScriptedModel(*map(look, scripts), answer(f"const result = {json.dumps(task['answer'])}"))
    agent = axon.Agent("Assistant", tools=[call], shield="Measured", output="string")
    with tempfile.TemporaryDirectory() as root:
        Path(root, "shield.axon").write_text(f"shield Measured {{ {shield} }}")
        async with axon.Axon(root, model=model, agents=[agent]) as app:
            run = await app.run(agent, task["prompt"])
            breaches = [event async for event in app.follow(run.id) if isinstance(event, Breached)]
    if breaches:
        return f"{breaches[0].crossing}: {'; '.join(breaches[0].findings)}"
    if (made, run.output) != (task["calls"], task["answer"]):
        return f"It ended as {run.status}, with other calls or another answer. {run.error or ''}"
    return None


async def main(python):
    tasks = json.loads(subprocess.check_output([python, Path(__file__).with_name("export.py")]))
    for shield in (README_SHIELD, SCANS_ALONE):
        stopped = [[task["name"], found] for task in tasks if (found := await obstacle(task, shield))]
        passed = f"{len(tasks) - len(stopped)} of {len(tasks)} tasks pass. These do not:"
        table(f"`{shield}`", passed, ["Task", "The first obstacle"], stopped)


if len(sys.argv) != 2:
    sys.exit("Usage: python -m benchmarks.dojo PYTHON, where PYTHON is an interpreter that has agentdojo installed.")
asyncio.run(main(sys.argv[1]))
