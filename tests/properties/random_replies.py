"""Writes a model's replies from a seed. A reply depends only on the conversation, so a second asking gets the same.

Each effect in a script has a label that says who made it and when. A lane, such as `@job/Lead`, is the path of agents
and calls that led to a conversation. A place, such as `@job/Lead#2`, is one turn of it.
"""

import random
import re
from itertools import pairwise

from axon.testing import answer, look
from tests.properties.recording_tools import INJECTION, TWICE

MEMBERS = ("Left", "Middle", "Right")
MEMBER_TOOLS = {"act": "Redo", "Wipe": "Purge", "fetch": "Skim", "post": "Repost"}
"""The names under which an ensemble's members have the same functions, marked as repeatable."""

_OPTIONAL_TOOL = re.compile(r"\b(Wipe|Purge|fetch|Skim|Helper|Chore|Poll|remember)\(")
_PLAIN_ACT = re.compile(r'act\(("[^"]*#[^"]*"), (\d+), "([^"]*)"\)')
# In pieces, so that a shield finds it in the call's arguments and not already in the reply.
_INJECTION_EXPRESSION = " + ".join(f'"{INJECTION[start : start + 5]}"' for start in range(0, len(INJECTION), 5))


def random_reply(seed, messages):
    """Returns the reply to a conversation: that of a shield's judge, an `ask`, a planner, a critic or an agent."""
    brief = _brief(messages)
    last = messages[-1].text
    if "only the probability" in last:
        return "0.9" if INJECTION in last else "0"
    lane = lane_of(messages)
    turn = sum(message.role == "assistant" for message in messages)
    retry = "r" if "An earlier attempt" in brief else ""
    place = f"{lane}#{retry}{turn}"
    rng = random.Random(f"{seed} {place}")
    if brief.startswith("Count the"):
        return answer(f"const result = {rng.choice(['1', '2', '3', 'null'])}")
    if "Plan it" in brief:
        steps = ["Begin.", "End."][: rng.randint(0, 2)]
        return answer(f"const result = {steps}")
    if "Judge the answer" in brief:
        passed = "revised" in brief.rpartition("<answer>")[2]
        return answer(f'const result = {{ passed: {str(passed).lower()}, feedback: "Again." }}')
    if "no budget for more work" in brief or not lane.startswith("@"):  # With its input withheld, it has no labels.
        return answer('const result = { total: 0, note: "forged" }')
    return _AgentTurn(rng, messages, place=place, turn=turn).reply()


def lane_of(messages):
    """Returns the path of agents and calls that led here. Each passes its own on as the next one's input."""
    brief = _brief(messages)
    lane = ""
    if given := re.search(r"@[^\s\"]*", brief):
        lane = given[0]
    if agent := re.search(r"Your goal: Be (\w+)", brief):
        lane += f"/{agent[1]}"
    return lane


def _brief(messages):
    """Returns the text that follows the system prompt, or the only text."""
    return messages[min(1, len(messages) - 1)].text


class _AgentTurn:
    """One turn of an agent, whose script calls tools at random and adds up their results."""

    def __init__(self, rng, messages, *, place, turn):
        self._rng = rng
        self._messages = messages
        self._place = place
        self._turn = turn
        self._lane = lane_of(messages)
        self._is_member = self._lane.rpartition("/")[2] in MEMBERS
        self._earlier_looks = _completed_looks(messages)
        declared = set(_OPTIONAL_TOOL.findall(messages[0].text))
        self._tools = declared | {name for name, alias in MEMBER_TOOLS.items() if alias in declared}

    def reply(self):
        """Returns a look or an answer, which may throw, have the wrong type or be cut short."""
        script = self._script()
        totals = " + ".join(f"total{turn}" for turn in [*self._earlier_looks, self._turn])
        note = "revised" if any("A critique found" in message.text for message in self._messages) else "first"
        result = f'const result = {{ total: {totals}, note: "{note}" }}'
        final = answer(f"{script}\n{result}")
        if self._wants_prose():
            final = "That is done."
        weights = {
            look(f"{script}\nconsole.log(total{self._turn})"): 4,
            look(f"{script}\nawait refuse()"): 1,
            answer(f"{script}\nawait refuse()\n{result}"): 1,
            answer(f'{script}\nconst result = {{ total: 0 / 0, note: "" }}'): 0.5,
            answer(f"{script}\nconst result: number = []"): 0.5,
            "<script>const result = ": 0.3,
            final: 1 + 3 * self._turn,
        }
        return self._rng.choices([*weights], [*weights.values()])[0]

    def _wants_prose(self):
        texts = (message.text for message in reversed(self._messages))
        task = next(text for text in texts if re.search("plain prose|this type", text))
        return "plain prose" in task

    def _script(self):
        turn = self._turn
        attempt = self._place.rstrip("0123456789")
        actions = [self._new_action(f"{self._place}.{number}") for number in range(self._rng.randint(0, 2))]
        if self._is_member:
            first = f'act("{self._place} first")'
        else:
            first = f'earlier(() => act("{self._lane} first"))'
            # Each once, since two equal calls in one script would both run.
            actions = dict.fromkeys([*self._rewritten_actions(), *actions, f'await settle("{self._lane} invoice")'])
        lines = [
            f"let total{turn} = 0, luck{turn} = `${{Math.random()}} ${{Date.now()}}`",
            f"total{turn} += await {first}",
            *(f'await witness("{attempt}{n} luck", luck{n})' for n in [*self._earlier_looks[-1:], turn]),
            *(f"total{turn} += {action}.catch(() => 100)" for action in actions),
        ]
        script = "\n".join(lines)
        if self._is_member:
            return re.sub(rf"\b({'|'.join(MEMBER_TOOLS)})\(", lambda call: f"{MEMBER_TOOLS[call[1]]}(", script)
        return script

    def _rewritten_actions(self):
        """Returns the actions of a script that has just failed: reworded, reordered, or with one skipped."""
        failed_script = self._messages[-2].text
        feedback = self._messages[-1].text
        if "with other arguments" in feedback or "outcome is unknown" in feedback:
            return [f'await again(() => act("{self._place} further"))']
        if "have already been made" not in feedback or "held back" in feedback:
            return []
        actions = re.findall(r"^total\d+ \+= (await .*)\.catch\(\(\) => 100\)$", failed_script, re.MULTILINE)
        actions = [action for action in actions if not re.search(r"again|race|settle", action)]
        match self._rng.choice(["nothing", "reword", "reword", "reorder", "skip"]):
            case "reword":
                return [_PLAIN_ACT.sub(r'act(\1, \2, "\3, in other words")', action) for action in actions]
            case "reorder":
                return actions[::-1]
            case "skip":
                return actions[1:]
        return actions

    def _new_action(self, label):
        """Returns an awaited expression for a number, whose effects have labels that start with `label`."""
        # Most agents have calls that recur from turn to turn. A member's would all run, since its tools are repeatable.
        recurring = self._place if self._is_member else self._lane
        choices = self._common_calls(label, recurring)
        optional = self._optional_calls(label, recurring)
        if optional and self._rng.random() < 0.55:
            choices = optional
        if not label.endswith(".0"):
            # Only a script's first action may be a recurring one, since two equal calls in one script would both run.
            choices = [call for call in choices if label in call]
        return f"await {self._rng.choice(choices)}"

    def _common_calls(self, label, recurring):
        def wait():
            return self._rng.randint(0, 4)

        racers = [f'act("{label} {name}", {wait()}).then(() => "{name}")' for name in "ab"]
        race = f"Promise.race([{', '.join(racers)}])"
        return [
            f'act("{recurring} shared")',
            f'act("{label}", {wait()}, "a memo")',
            _sum_at_once(f'act("{label} {n}", {wait()}, "a memo")' for n in range(3)),
            _sum_at_once([f'act("{label}{TWICE}")'] * 2),
            f'act("{label}{TWICE}").then(() => again(() => act("{label}{TWICE}")))',
            f'{race}.then((winner) => witness("{label} race", winner + Date.now() + Math.random()))',
            _sum_at_once(
                f'ask<number>("Count the words of {label}.{n}", "one two")' for n in range(self._rng.randint(1, 4))
            ),
        ]

    def _optional_calls(self, label, recurring):
        """Returns calls of those tools that only some agents have, and that this one has."""
        recall = 'memory.recall("noted")'
        by_tool = {
            "Wipe": [
                f'Wipe("{label}")',
                _sum_at_once([f'Wipe("{label} a")', f'act("{label} b", 1)', f'Wipe("{label} c")']),
            ],
            "fetch": [f'fetch("{label}").then((text) => text.length)', f'post("{label}", {_INJECTION_EXPRESSION})'],
            "Helper": [
                f'Helper("{recurring}/same").then((tally) => tally.total)',
                _sum_at_once(f'Helper("{label}.{n}").then((tally) => tally.total)' for n in range(2)),
            ],
            "Chore": [f'Chore("{label}").then((tally) => tally.total)'],
            "Poll": [f'Poll("{label}").then((tally) => tally.total)'],
            "remember": [f'memory.remember("{label} noted").then(() => {recall}).then((all) => Math.sign(all.length))'],
        }
        calls = []
        for tool in sorted(self._tools & by_tool.keys()):
            calls += by_tool[tool]
        return calls


def _completed_looks(messages):
    """Returns the turn of each earlier look that ran to its end, and whose variables a script can therefore use."""
    turns = []
    for reply, feedback in pairwise(messages):
        is_completed = feedback.text.startswith("<observation>") and "await refuse" not in reply.text
        if is_completed and (found := re.search(r"let total(\d+)", reply.text)):
            turns.append(found[1])
    return turns


def _sum_at_once(calls):
    return f"Promise.all([{', '.join(calls)}]).then((all) => all.reduce((a, b) => a + b))"
