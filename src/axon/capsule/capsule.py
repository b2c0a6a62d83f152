"""`Capsule`, which keeps a run's scripts and variables as a list of steps that any process can play again."""

import asyncio
import hashlib
import itertools
import json
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache

from axon.background import pipes
from axon.capsule.messages import (
    MAX_CALLS,
    Fired,
    Misshapen,
    Progress,
    ScriptCode,
    ScriptLimits,
    ScriptValue,
    Settled,
    Threw,
)
from axon.capsule.process import CapsuleLost, LossCause, SandboxProcess, shared_process
from axon.capsule.script_text import may_change_globals, outer_names
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_DEPTH, Json

# A script that wants more than this of the shared process moves to one of its own.
_SHARED_SECONDS = 0.25
_SHARED_MEGABYTES = 64

_GARBAGE_MEGABYTES = 64  # What V8 may not have collected yet, and must not count against a script.
_REPLAY_TIME_FACTOR = 4
_PROBED_WAITS = 1_000  # How many waits `probe_timers` follows. An interval never runs out of them.

_DELAYED_CALL = (
    "The script ended while a call of `{tool}` still waited for a timer, so that call was not made. "
    "Write `await sleep(ms)` and then await the call. In place of `forEach`, write a `for` loop."
)

_ids = itertools.count()
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Capsule:
    """A sandbox whose scripts share variables. Call `run`, then `settle` until there is an outcome.

    `tools` names the functions that scripts may call, `seed` starts their random numbers, and `constants` are
    global variables. A script that is cancelled, or left unfinished when the next one runs, is undone.
    """

    def __init__(
        self,
        tools: Sequence[str],
        seed: int,
        constants: Mapping[str, Json] | None = None,
        limits: ScriptLimits = ScriptLimits(),  # noqa: B008 (frozen)
    ) -> None:
        opening = {
            "tools": _by_namespace(tuple(tools)),
            "seed": _seed_words(seed),
            "constants": dict(constants or {}),
        }
        self._open_step = _encode(["open", opening])
        self._limits = limits
        self._ended_steps: list[str] = []  # The steps of the scripts that have ended.
        self._last_script_start = 0  # Where its steps begin among those.
        self._current_steps: list[str] = []
        self._declared = set(constants or ())  # Every name that a script may find a value under.
        self._last_js: str | None = None  # That of the last script, unless it names a variable of an earlier one.
        self._open_calls: set[int] = set()
        self._seconds_spent = 0.0
        self._is_undone = False
        self._process: SandboxProcess | None = None
        self._needs_own_process = False
        self._id = -1
        self._lock = asyncio.Lock()

    @property
    def has_own_process(self) -> bool:
        """Whether its scripts took too much time or memory for the process that capsules share."""
        return self._needs_own_process

    async def run(self, code: ScriptCode, shape: str | None, now: float) -> Progress:
        """Starts a script. Its answer, if it gives one, must have `shape`; `None` stands for any JSON."""
        names = []
        if self._declared:
            names = sorted(self._declared.intersection(outer_names(code.js, code.variables)))
        self._declared.update(code.variables)
        self._last_js = None if names else code.js
        script = {
            "js": code.js,
            "variables": list(code.variables),
            "names": names,
            "lines": list(code.lines),
            "shape": shape,
            "now": now,
            "seed": None if code.seed is None else _seed_words(code.seed),
        }
        return await pipes.call(self._run(_encode(["run", script])))

    async def settle(self, results: Sequence[Settled | Fired]) -> Progress:
        """Ends open calls and fires pending timers, one after another, and returns what the script did next."""
        calls = [result.id for result in results if isinstance(result, Settled)]
        return await pipes.call(self._settle(calls, [_step_for(result) for result in results]))

    async def probe_timers(self) -> Threw | None:
        """The failure of the script that has just ended, if a call of a tool waits for a timer that it has left.

        To find that out, the timers fire at once. No call is made, and all that they change is undone.
        """
        return await pipes.call(self._probe_timers())

    async def undo(self) -> None:
        """Puts the variables and the random numbers back to where they stood before the last script."""
        await pipes.call(self._undo_last_script())

    async def forget(self) -> None:
        """Drops the variables that the last script declared, and no more. Format 1 did so after a failed script."""
        await pipes.call(self._forget())

    def close(self) -> None:
        """Frees the capsule's memory, and its process if it has one."""
        pipes.submit(self._close())

    async def _run(self, step: str) -> Progress:
        async with self._lock:
            if self._current_steps:
                self._undo()
            self._seconds_spent = 0
            self._is_undone = False
            return await self._advance([step])

    async def _settle(self, calls: list[int], steps: list[str]) -> Progress:
        async with self._lock:
            if len(self._open_calls.intersection(calls)) != len(calls):
                raise ValueError("Only an open call can be settled, and only once.")
            self._open_calls.difference_update(calls)
            if not steps:
                return Progress()
            return await self._advance(steps)

    async def _probe_timers(self) -> Threw | None:
        async with self._lock:
            try:
                for _ in range(_PROBED_WAITS):
                    progress = await self._play_or_move([_encode(["probe", {}])])
                    if progress.calls:
                        return Threw(_DELAYED_CALL.format(tool=progress.calls[0].tool))
                    if not progress.drops_timers:
                        break
            except CapsuleLost as loss:
                if loss.start_failure:
                    raise loss.start_failure from None
                return Threw(f"A timer was left pending. {_explain(loss.cause, self._limits)}")
            finally:
                self._leave_process()
            return None

    async def _undo_last_script(self) -> None:
        async with self._lock:
            if self._current_steps or self._is_undone:
                self._undo()
                return
            del self._ended_steps[self._last_script_start :]
            # A script that reached nothing of the earlier ones is dropped in place, which saves their replay.
            if self._ended_steps and self._last_js is not None and not may_change_globals(self._last_js):
                self._is_undone = True
                await self._tell_process(_encode(["discard", {}]))
            else:
                self._undo()

    async def _forget(self) -> None:
        async with self._lock:
            if self._current_steps:
                self._undo()
            if self._is_undone:
                return
            step = _encode(["forget", {}])
            self._ended_steps.append(step)
            await self._tell_process(step)

    async def _tell_process(self, step: str) -> None:
        """Plays a step that runs no script. If that fails, the next script starts from a replay."""
        if self._process is None:
            return
        try:
            await self._process.play(self._id, [step], _SHARED_SECONDS, self._limits.megabytes)
        except CapsuleLost:
            self._leave_process()
        except BaseException:
            self._leave_process()
            raise

    async def _close(self) -> None:
        async with self._lock:
            self._undo()

    async def _advance(self, steps: list[str]) -> Progress:
        """Plays new steps and keeps them. If they cannot be played, the whole script is undone."""
        try:
            progress = await self._play_or_move(steps)
        except CapsuleLost as loss:
            self._undo()
            if loss.start_failure:
                raise loss.start_failure from None
            return Progress(outcome=Threw(_explain(loss.cause, self._limits), lost=True))
        except BaseException:
            self._undo()
            raise
        self._current_steps += steps
        self._open_calls.update(call.id for call in progress.calls)
        if progress.outcome:
            self._last_script_start = len(self._ended_steps)
            self._ended_steps += self._current_steps
            self._current_steps = []
        return progress

    async def _play_or_move(self, steps: list[str]) -> Progress:
        """Plays steps, and moves to another process if this one loses the capsule.

        A script is blamed only in a process of its own: in the shared one, the fault may be a neighbour's.
        """
        crashed = False
        while True:
            try:
                return await self._play(steps)
            except CapsuleLost as loss:
                self._leave_process()
                if loss.cause == "neighbour" and not self._needs_own_process:
                    continue
                if loss.cause == "calls":
                    raise
                if self._needs_own_process:
                    # One crash may be a kill from outside.
                    if crashed or loss.cause in ("time", "memory"):
                        raise
                    crashed = True
                self._needs_own_process = True

    async def _play(self, steps: list[str]) -> Progress:
        """Plays steps in the capsule's process. In a new process, it first replays all earlier steps."""
        if self._needs_own_process:
            seconds = self._limits.seconds
            megabytes = self._limits.megabytes + _GARBAGE_MEGABYTES
        else:
            seconds = min(self._limits.seconds, _SHARED_SECONDS)
            megabytes = min(self._limits.megabytes, _SHARED_MEGABYTES)
        if self._process is None or not self._process.alive:
            self._process = self._next_process()
            self._id = next(_ids)
            if earlier := self._ended_steps + self._current_steps:
                await self._process.play(
                    self._id, [self._open_step, *earlier], self._replay_seconds(earlier), megabytes
                )
            else:
                steps = [self._open_step, *steps]
        progress, spent = await self._process.play(self._id, steps, seconds - self._seconds_spent, megabytes)
        self._seconds_spent += spent
        return progress

    def _next_process(self) -> SandboxProcess:
        if self._needs_own_process:
            return SandboxProcess(self._limits.megabytes)
        return shared_process()

    def _replay_seconds(self, steps: list[str]) -> float:
        if not self._needs_own_process:
            return _SHARED_SECONDS
        # These steps kept to the limit once, and must not fail now on a slower processor.
        scripts = sum(step.startswith('["run"') for step in steps)
        return _REPLAY_TIME_FACTOR * scripts * self._limits.seconds

    def _leave_process(self) -> None:
        if self._process and self._needs_own_process:
            self._process.kill()
        elif self._process:
            self._process.drop(self._id)
        self._process = None

    def _undo(self) -> None:
        """Drops the current script's steps and leaves the process, so the next script starts from a replay."""
        self._leave_process()
        self._current_steps = []
        self._open_calls = set()
        self._needs_own_process = False
        self._is_undone = True


async def conform(value: Json, shape: str | None) -> ScriptValue | Misshapen:
    """Checks a value against a shape as a script's answer is checked, and returns it or its faults."""
    try:
        json.loads(_encode(value), parse_int=_refuse_if_rounded)
    except RecursionError:
        return Misshapen((f"The value is nested more than {MAX_VALUE_DEPTH} deep.",))
    except ValueError as error:
        return Misshapen((f"JSON cannot carry the value: {error}",))
    capsule = Capsule(tools=(), seed=0, constants={"value": value})
    try:
        outcome = (await capsule.run(ScriptCode("__answer(value)"), shape, now=0)).outcome
    finally:
        capsule.close()
    if isinstance(outcome, Threw):
        return Misshapen((outcome.message,))
    assert isinstance(outcome, ScriptValue | Misshapen)
    return outcome


def _seed_words(seed: int) -> tuple[int, ...]:
    """Returns the state that the generator of random numbers starts from."""
    return struct.unpack("<4i", hashlib.sha256(str(seed).encode()).digest()[:16])


@lru_cache(maxsize=32)
def _by_namespace(tools: tuple[str, ...]) -> dict[str, str]:
    """Returns the tools' names in the form that runtime.js reads: for each namespace, one string with spaces."""
    groups: dict[str, list[str]] = {}
    for tool in tools:
        groups.setdefault(tool.partition(".")[0], []).append(tool)
    return {name: " ".join(members) for name, members in groups.items()}


def _refuse_if_rounded(digits: str) -> None:
    if abs(int(digits)) > MAX_SAFE_INTEGER:
        raise ValueError("an integer past 2^53 would be rounded. Write it as a string.")


def _step_for(result: Settled | Fired) -> str:
    step: dict[str, Json] = {"id": result.id}
    if result.error is not None:
        step["error"] = result.error
    if isinstance(result, Fired):
        return _encode(["wake", step])
    step["now"] = result.now
    if result.error is None and not result.undefined:
        step["value"] = result.value
    return _encode(["settle", step])


def _explain(cause: LossCause, limits: ScriptLimits) -> str:
    match cause:
        case "time":
            return f"The script passed its time limit of {limits.seconds:g} seconds. Look for a loop that never ends."
        case "memory":
            return f"The script passed its memory limit of {limits.megabytes} MB. Keep less data at once."
        case "calls":
            return f"The script passed its limit of {MAX_CALLS:,} tool calls. Look for a loop that never ends."
        case "crash" | "neighbour":
            return "The script crashed its sandbox. Look for a value that grows without end."
