"""A model that improvises from a seed. Its reply depends only on where it stands, so a second asking gets the same."""

import asyncio
import random
import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from axon.errors import ModelError
from axon.models.model import Completion, ProviderFault, Tokens
from axon.testing import answer, look
from tests.properties.world import POISON, TWICE

PRICES = '[prices."actor"]\ninput = 3.0\noutput = 15.0\ncache_read = 0.3\ncache_write = 3.75\n'

MEMBERS = ("Left", "Middle", "Right")
FOR_MEMBERS = {"act": "Redo", "Wipe": "Purge", "fetch": "Skim", "post": "Repost"}
"""An ensemble's members have the same functions, marked as repeatable."""

_TOOL = re.compile(r"\b(Wipe|Purge|fetch|Skim|Helper|Chore|Poll|remember)\(")
_PLAIN_ACT = re.compile(r'act\(("[^"]*#[^"]*"), (\d+), "([^"]*)"\)')
_POISON = " + ".join(f'"{POISON[start : start + 5]}"' for start in range(0, len(POISON), 5))


def _improvise(seed, messages):
    system, brief, last = messages[0].text, messages[min(1, len(messages) - 1)].text, messages[-1].text
    if "only the probability" in last:
        return "0.9" if POISON in last else "0"
    who, turn = lane_of(messages), sum(message.role == "assistant" for message in messages)
    here = f"{who}#{'r' * ('An earlier attempt' in brief)}{turn}"
    chance = random.Random(f"{seed} {here}")
    if brief.startswith("Count the"):
        return answer(f"const result = {chance.choice(['1', '2', '3', 'null'])}")
    if "Plan it" in brief:
        return answer(f"const result = {['Begin.', 'End.'][: chance.randint(0, 2)]}")
    if "Judge the answer" in brief:
        passed = "revised" in brief.rpartition("<answer>")[2]
        return answer(f'const result = {{ passed: {str(passed).lower()}, feedback: "Again." }}')
    if "no budget for more work" in brief or not who.startswith("@"):  # With its input withheld, it has no labels.
        return answer('const result = { total: 0, note: "forged" }')
    return _work(chance, who, here, turn, set(_TOOL.findall(system)), messages)


def lane_of(messages):
    """The path of agents and calls that led here. Each passes its own on as the next one's input."""
    brief = messages[min(1, len(messages) - 1)].text
    given, name = re.search(r"@[^\s\"]*", brief), re.search(r"Your goal: Be (\w+)", brief)
    return (given[0] if given else "") + (f"/{name[1]}" if name else "")


def _work(chance, who, here, turn, tools, messages):
    looks = [
        found[1]
        for said, heard in pairwise(messages)
        if heard.text.startswith("<observation>") and "await refuse" not in said.text
        if (found := re.search(r"let total(\d+)", said.text))
    ]
    attempt = here.rstrip("0123456789")
    is_member = who.rpartition("/")[2] in MEMBERS
    tools = {name for name in [*tools, *FOR_MEMBERS] if name in tools or FOR_MEMBERS[name] in tools}
    deeds = [_deed(chance, here if is_member else who, f"{here}.{n}", tools) for n in range(chance.randint(0, 2))]
    if not is_member:
        # Each once, since two equal calls in one script would both run.
        deeds = dict.fromkeys([*_rewritten(chance, here, messages), *deeds, f'await settle("{who} invoice")'])
    first = f'act("{here} first")' if is_member else f'earlier(() => act("{who} first"))'
    lines = [
        f"let total{turn} = 0, luck{turn} = `${{Math.random()}} ${{Date.now()}}`",
        f"total{turn} += await {first}",
        *(f'await witness("{attempt}{n} luck", luck{n})' for n in [*looks[-1:], turn]),
        *(f"total{turn} += {deed}.catch(() => 100)" for deed in deeds),
    ]
    script = "\n".join(lines)
    if is_member:
        script = re.sub(rf"\b({'|'.join(FOR_MEMBERS)})\(", lambda call: f"{FOR_MEMBERS[call[1]]}(", script)
    note = "revised" if any("A critique found" in message.text for message in messages) else "first"
    result = f'const result = {{ total: {" + ".join(f"total{n}" for n in [*looks, turn])}, note: "{note}" }}'
    task = next(message.text for message in reversed(messages) if re.search("plain prose|this type", message.text))
    final = "That is done." if "plain prose" in task else answer(f"{script}\n{result}")
    weights = {
        look(f"{script}\nconsole.log(total{turn})"): 4,
        look(f"{script}\nawait refuse()"): 1,
        answer(f"{script}\nawait refuse()\n{result}"): 1,
        answer(f'{script}\nconst result = {{ total: 0 / 0, note: "" }}'): 0.5,
        answer(f"{script}\nconst result: number = []"): 0.5,
        "<script>const result = ": 0.3,
        final: 1 + 3 * turn,
    }
    return chance.choices([*weights], [*weights.values()])[0]


def _rewritten(chance, here, messages):
    """What the next script takes over from one that failed: its deeds, reworded, reordered, or with one skipped."""
    said, heard = messages[-2].text, messages[-1].text
    if "with other arguments" in heard or "outcome is unknown" in heard:
        return [f'await again(() => act("{here} further"))']
    if "have already been made" not in heard or "held back" in heard:
        return []
    deeds = re.findall(r"^total\d+ \+= (await .*)\.catch\(\(\) => 100\)$", said, re.MULTILINE)
    deeds = [deed for deed in deeds if not re.search(r"again|race|settle", deed)]
    change = chance.choice(["nothing", "reword", "reword", "reorder", "skip"])
    if change == "reword":
        return [_PLAIN_ACT.sub(r'act(\1, \2, "\3, in other words")', deed) for deed in deeds]
    if change == "reorder":
        return deeds[::-1]
    return deeds[change == "skip" :]


def _deed(chance, who, here, tools):
    """An awaited expression for a number."""

    def wait():
        return chance.randint(0, 4)

    def together(*calls):
        return f"Promise.all([{', '.join(calls)}]).then((all) => all.reduce((a, b) => a + b))"

    race = f'Promise.race([act("{here} a", {wait()}).then(() => "a"), act("{here} b", {wait()}).then(() => "b")])'
    deeds = [
        f'act("{who} shared")',
        f'act("{here}", {wait()}, "a memo")',
        together(*(f'act("{here} {n}", {wait()}, "a memo")' for n in range(3))),
        together(*[f'act("{here}{TWICE}")'] * 2),
        f'act("{here}{TWICE}").then(() => again(() => act("{here}{TWICE}")))',
        f'{race}.then((winner) => witness("{here} race", winner + Date.now() + Math.random()))',
        together(*(f'ask<number>("Count the words of {here}.{n}", "one two")' for n in range(chance.randint(1, 4)))),
    ]
    special = {
        "Wipe": [f'Wipe("{here}")', together(f'Wipe("{here} a")', f'act("{here} b", 1)', f'Wipe("{here} c")')],
        "fetch": [f'fetch("{here}").then((text) => text.length)', f'post("{here}", {_POISON})'],
        "Helper": [
            f'Helper("{who}/same").then((tally) => tally.total)',
            together(*(f'Helper("{here}.{n}").then((tally) => tally.total)' for n in range(2))),
        ],
        "Chore": [f'Chore("{here}").then((tally) => tally.total)'],
        "Poll": [f'Poll("{here}").then((tally) => tally.total)'],
        "remember": [
            f'memory.remember("{here} noted").then(() => memory.recall("noted")).then((all) => Math.sign(all.length))'
        ],
    }
    particular = [deed for tool in sorted(tools & special.keys()) for deed in special[tool]]
    pool = particular if particular and chance.random() < 0.55 else deeds
    # Two equal calls in one script would both run.
    return f"await {chance.choice([deed for deed in pool if here in deed or here.endswith('.0')])}"


@dataclass(frozen=True)
class Charge:
    lane: str
    tokens: int
    cost: Decimal


class Actor:
    """Keeps its own `bill`. Of its calls, the share `trouble` fails, is cut off, or uses all that it may."""

    name, window, max_output = "actor", None, None
    refusal = ModelError

    def __init__(self, seed, trouble=0.0):
        self.seed, self.trouble, self.troubles, self.bill = seed, trouble, 0, []
        self._chance = random.Random(seed)
        self._bytes_per_token = self._chance.choice([1, 2, 4])

    def reply(self, messages):
        return _improvise(self.seed, messages)

    async def prepare(self):
        pass

    def input_bound(self, messages):
        return sum(len(message.text.encode()) + 4 for message in messages)

    async def complete(self, messages, *, max_output, repair, on_text):
        chance, text = self._chance, self.reply(messages)
        troubles = ["greedy", "greedy", "silent", "silent", "cut off", "busy", "dropped", "empty", "refused"]
        trouble = chance.choice(troubles) if chance.random() < self.trouble else None
        self.troubles += bool(trouble)
        if trouble == "refused":
            raise self.refusal("No.")
        if trouble == "busy":
            raise ProviderFault("Busy.", transient=True, billed="nothing", retry_after=0)
        read = sum(len(message.text.encode()) // self._bytes_per_token + 4 for message in messages)
        needed, cap = len(text) // 4 + 1, max_output or 2000
        cached = chance.choice([(0, 0), (read // 2, 0), (0, read)])
        tokens = Tokens(read, cap if trouble else min(needed, cap), *cached)
        cost = (read - sum(cached)) * 300 + cached[0] * 30 + cached[1] * 375 + tokens.output * 1500
        self.bill.append(Charge(lane_of(messages), read + tokens.output, Decimal(cost) / 10**8))
        await asyncio.sleep(chance.choice([0, 0, 0.002]))
        if trouble in ("dropped", "empty"):
            billed = "unknown" if trouble == "dropped" else tokens
            raise ProviderFault("No reply.", transient=True, billed=billed, retry_after=0)
        cut_off = needed > cap or trouble == "cut off"
        return Completion(text[:-9] if cut_off else text, cut_off, None if trouble == "silent" else tokens)
