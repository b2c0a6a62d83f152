import asyncio
import inspect
from pathlib import Path

import axon

PACKAGE = Path(axon.__file__).parent


def suspended_frames(task):
    coroutine = task.get_coro()
    while inspect.iscoroutine(coroutine):
        yield coroutine.cr_frame
        coroutine = coroutine.cr_await


async def test_a_run_reaches_the_model_in_at_most_twelve_frames(sample):
    """The count takes in the caller's task and the run's own, and ends with the model's `complete`."""
    sample.declare('agent A { goal: "Greet." }')
    path = []

    def reply(messages):
        running = [entry.frame for entry in reversed(inspect.stack(0))]
        frames = [*suspended_frames(caller), *running]
        path.extend(frame.f_code.co_qualname for frame in frames if PACKAGE in Path(frame.f_code.co_filename).parents)
        return "Hello."

    caller = asyncio.create_task(sample.app(reply).run("A", "go"))
    assert (await caller).output == "Hello."
    assert path[0] == "Axon.run"
    assert path.index("ScriptedModel.complete") < 12, "\n".join(path)
