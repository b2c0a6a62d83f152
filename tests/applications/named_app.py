"""A project whose agents, tools and model are all in the `Axon` that its `axon.toml` names."""

from tests.service.serving import write

APP = """
import asyncio, os, pathlib, subprocess
from dataclasses import dataclass
from pydantic import BaseModel, field_validator
import axon
from axon.testing import ScriptedModel, answer, look

print("noise from the import")
asyncio.run(asyncio.sleep(0))
AT_IMPORT = dict(os.environ)

@dataclass
class User:
    id: str

class Reply(BaseModel):
    refunded: int

    @field_validator("refunded")
    @classmethod
    def modest(cls, value):
        if value > 500:
            raise ValueError("over the limit")
        return value

def refund(ctx: axon.Context[User], amount: int) -> None:
    with open("effects", "a") as file:
        print(ctx.data.id, amount, file=file)

def pay() -> None: ...

def environment() -> list[str]:
    child = subprocess.check_output(["env"], text=True)
    return [repr(AT_IMPORT), repr(dict(os.environ)), child]

async def wait_for(name):
    while not pathlib.Path(name).exists():
        await asyncio.sleep(0.02)

def reply_to(prompt):
    if "over the limit" in prompt:
        return answer("const result = { refunded: 500 }")
    if "<<environment>>" in prompt:
        return answer("const result = await environment()")
    effect = "pay()" if "<<pay>>" in prompt else "refund(240)"
    return answer(f"await {effect}; const result = {{ refunded: 999 }}")

class Model(ScriptedModel):
    async def complete(self, messages, *, on_text, **options):
        prompt = " ".join(message.text for message in messages)
        pathlib.Path("asked").touch()
        if "<<talk>>" not in prompt:
            return await ScriptedModel(reply_to(prompt)).complete(messages, on_text=on_text, **options)
        first, wait, rest = "Let me look.", "go-1", look("console.log(6 * 7042)")
        if "42252" in prompt:
            first, wait, rest = "It is on", "go-2", " its way."
        show = on_text or len
        show(first)
        await wait_for(wait)
        show(rest)
        return await ScriptedModel(first + rest).complete(messages, on_text=None, **options)

app = axon.Axon(
    model=Model(),
    agents=[
        axon.Agent("Support", tools=[axon.Tool(refund, approve_when="amount > 100")], output=Reply),
        axon.Agent("Payer", tools=[axon.Tool(pay, risk="destructive")], output=Reply),
        axon.Agent("Spy", tools=[environment], output=list[str]),
        axon.Agent("Chat", tools=[environment]),
    ],
)
"""

SETTING = 'app = "desk.agents:app"\n'


def write_app(root, settings=""):
    """Writes the project, with these further settings."""
    write(root, {"axon.toml": SETTING + settings, "src/desk/agents.py": APP})


def effects(root):
    """The refunds so far, each as the customer and the amount."""
    (root / "effects").touch()
    return (root / "effects").read_text().splitlines()


def was_model_asked(root):
    return (root / "asked").exists()
