import inspect
from pathlib import Path

import axon

PACKAGE = Path(axon.__file__).parent


async def test_a_run_reaches_the_model_in_at_most_twelve_frames(sample):
    sample.declare('agent A { goal: "Greet." }')
    path = []

    def reply(messages):
        frames = [entry.frame for entry in reversed(inspect.stack(0))]
        path.extend(frame.f_code.co_qualname for frame in frames if PACKAGE in Path(frame.f_code.co_filename).parents)
        return "Hello."

    assert (await sample.app(reply).run("A", "go")).output == "Hello."
    assert (path[0], path[-1]) == ("Axon.run", "ScriptedModel.complete")
    assert len(path) <= 12, path
