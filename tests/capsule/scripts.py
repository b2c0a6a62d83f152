"""Runs JavaScript in capsules, as the engine would."""

from axon.capsule import Capsule, ScriptCode, Settled

NOW = 1_700_000_000.5


def code(js, *variables):
    return ScriptCode(js, variables, range(1, js.count("\n") + 2))


async def finish(capsule, js, *variables, shape=None):
    """The script's outcome, when every tool returns its arguments."""
    progress = await capsule.run(code(js, *variables), shape, NOW)
    while progress.outcome is None:
        progress = await capsule.settle([Settled(call.id, NOW, call.arguments) for call in progress.calls])
    return progress.outcome


async def first_progress(js, tools=("echo",)):
    capsule = Capsule(tools, 1)
    try:
        return await capsule.run(code(js), None, NOW)
    finally:
        capsule.close()


async def value_of(expression):
    return (await first_progress(f"__answer({expression})")).outcome.value
