"""The built-in strategies. Each only chooses the next phase, with the same means that a `psyche` has."""

from collections.abc import Awaitable, Callable, Mapping

from axon.agents.mind import Mind
from axon.engine import prompts
from axon.values import Json


async def react(mind: Mind) -> Json:
    answer: Json = await mind.answer()
    return answer


async def plan_and_execute(mind: Mind) -> Json:
    steps: list[str] = await mind.think(prompts.fill("plan", tools=mind.tools or "(none)"), "string[]")
    plan = prompts.data("plan", "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1)))
    for number, step in enumerate(steps[:-1], 1):
        await mind.act(prompts.join(plan, prompts.fill("step", number=number, count=len(steps), step=step)))
        plan = ""
    answer: Json = await mind.answer(prompts.join(plan, prompts.fill("last_step", step=steps[-1])) if steps else "")
    return answer


async def reflexion(mind: Mind) -> Json:
    answer = await plan_and_execute(mind)
    while True:
        draft = prompts.data("answer", prompts.cut(prompts.text(answer), 12_000))
        question = prompts.fill("critique", gathered=mind.gathered, answer=draft)
        critique = await mind.think(question, "{ passed: boolean, feedback: string }", phase="reflect")
        if critique["passed"]:
            return answer
        answer = await mind.answer(prompts.fill("revise", feedback=prompts.data("critique", critique["feedback"])))


BUILT_IN: Mapping[str, Callable[[Mind], Awaitable[Json]]] = {
    "react": react,
    "plan_and_execute": plan_and_execute,
    "reflexion": reflexion,
}
