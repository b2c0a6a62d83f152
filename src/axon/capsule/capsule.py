"""One run's scripts and variables, kept as a list of steps that any process can play again."""

import asyncio
import hashlib
import itertools
import json
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache

from axon.background import pipes
from axon.capsule.messages import MAX_CALLS, Misshapen, Progress, ScriptCode, ScriptLimits, ScriptValue, Settled, Threw
from axon.capsule.process import Cause, Process, Stopped, shared
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_DEPTH, Json

# A script that wants more than this of the shared process moves to one of its own.
_SLICE_SECONDS = 0.25
_SLICE_MEGABYTES = 64

_GARBAGE_MEGABYTES = 64  # What V8 may not have collected yet, and must not count against a script.

_ids = itertools.count()
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Capsule:
    """A sandbox whose scripts share variables. Call `run`, then `settle` until there is an outcome.

    A script that is cancelled, or left unfinished when the next one runs, is undone.
    """

    def __init__(
        self,
        tools: Sequence[str],
        seed: int,
        constants: Mapping[str, Json] | None = None,
        limits: ScriptLimits = ScriptLimits(),  # noqa: B008 (frozen)
    ) -> None:
        opening = {"tools": _by_namespace(tuple(tools)), "seed": _words(seed), "constants": {**(constants or {})}}
        self._opening = _encode(["open", opening])
        self._limits = limits
        self._past: list[str] = []  # The steps of the scripts that have ended.
        self._last_script = 0  # Where its steps begin among those.
        self._current: list[str] = []
        self._open_calls: set[int] = set()
        self._seconds = 0.0
        self._undone = False
        self._process: Process | None = None
        self._private = False
        self._id = -1
        self._turn = asyncio.Lock()

    async def run(self, code: ScriptCode, shape: str | None, now: float) -> Progress:
        """Starts a script. Its answer, if it gives one, must have `shape`; `None` stands for any JSON."""
        script = {"js": code.js, "variables": list(code.variables), "lines": list(code.lines)}
        seed = None if code.seed is None else _words(code.seed)
        return await pipes.call(self._run(_encode(["run", {**script, "shape": shape, "now": now, "seed": seed}])))

    async def settle(self, results: Sequence[Settled]) -> Progress:
        """Ends open calls, one after another."""
        steps = [_settling(result) for result in results]
        return await pipes.call(self._settle([result.id for result in results], steps))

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
        async with self._turn:
            if self._current:
                self._undo()
            self._seconds, self._undone = 0, False
            return await self._advance([step])

    async def _settle(self, calls: list[int], steps: list[str]) -> Progress:
        async with self._turn:
            if len(self._open_calls.intersection(calls)) != len(calls):
                raise ValueError("Only an open call can be settled, and only once.")
            self._open_calls.difference_update(calls)
            return await self._advance(steps) if steps else Progress()

    async def _undo_last_script(self) -> None:
        async with self._turn:
            if not self._current and not self._undone:
                del self._past[self._last_script :]
            self._undo()

    async def _forget(self) -> None:
        async with self._turn:
            if self._current:
                self._undo()
            if self._undone:
                return
            step = _encode(["forget", {}])
            self._past.append(step)
            if self._process:
                try:
                    await self._process.play(self._id, [step], _SLICE_SECONDS, self._limits.megabytes)
                except Stopped:
                    self._leave()

    async def _close(self) -> None:
        async with self._turn:
            self._undo()

    async def _advance(self, steps: list[str]) -> Progress:
        try:
            progress = await self._play_somewhere(steps)
        except Stopped as stop:
            self._undo()
            if stop.failure:
                raise stop.failure from None
            return Progress(outcome=Threw(_explain(stop.cause, self._limits), lost=True))
        except BaseException:
            self._undo()
            raise
        self._current += steps
        self._open_calls.update(call.id for call in progress.calls)
        if progress.outcome:
            self._last_script = len(self._past)
            self._past += self._current
            self._current = []
        return progress

    async def _play_somewhere(self, steps: list[str]) -> Progress:
        """Only a process of its own can convict a script: in the shared one, the fault may be a neighbour's."""
        crashed = False
        while True:
            try:
                return await self._play(steps)
            except Stopped as stop:
                self._leave()
                if stop.cause == "neighbour" and not self._private:
                    continue
                if stop.cause == "calls":
                    raise
                if self._private:
                    # One crash may be a kill from outside.
                    if crashed or stop.cause in ("time", "memory"):
                        raise
                    crashed = True
                self._private = True

    async def _play(self, steps: list[str]) -> Progress:
        if self._private:
            seconds, megabytes = self._limits.seconds, self._limits.megabytes + _GARBAGE_MEGABYTES
        else:
            seconds = min(self._limits.seconds, _SLICE_SECONDS)
            megabytes = min(self._limits.megabytes, _SLICE_MEGABYTES)
        if self._process is None or not self._process.alive:
            self._process = Process(self._limits.megabytes) if self._private else shared()
            self._id = next(_ids)
            if earlier := self._past + self._current:
                # These steps kept to the limit once, and must not fail now because the machine is busier.
                scripts = sum(step.startswith('["run"') for step in earlier)
                allowance = 4 * scripts * seconds if self._private else _SLICE_SECONDS
                await self._process.play(self._id, [self._opening, *earlier], allowance, megabytes)
            else:
                steps = [self._opening, *steps]
        progress, spent = await self._process.play(self._id, steps, seconds - self._seconds, megabytes)
        self._seconds += spent
        return progress

    def _leave(self) -> None:
        if self._process and self._private:
            self._process.kill()
        elif self._process:
            self._process.drop(self._id)
        self._process = None

    def _undo(self) -> None:
        self._leave()
        self._current, self._open_calls = [], set()
        self._private, self._undone = False, True


async def conform(value: Json, shape: str | None) -> ScriptValue | Misshapen:
    """Checks a value as a script's answer is checked."""
    try:
        json.loads(_encode(value), parse_int=_refuse_if_rounded)
    except RecursionError:
        return Misshapen((f"The value is nested more than {MAX_VALUE_DEPTH} deep.",))
    except ValueError as error:
        return Misshapen((f"JSON cannot carry the value: {error}",))
    capsule = Capsule((), 0, {"value": value})
    try:
        outcome = (await capsule.run(ScriptCode("__answer(value)"), shape, 0)).outcome
    finally:
        capsule.close()
    if isinstance(outcome, Threw):
        return Misshapen((outcome.message,))
    assert isinstance(outcome, ScriptValue | Misshapen)
    return outcome


def _words(seed: int) -> tuple[int, ...]:
    """The state that the generator of random numbers starts from."""
    return struct.unpack("<4i", hashlib.sha256(str(seed).encode()).digest()[:16])


@lru_cache(maxsize=32)
def _by_namespace(tools: tuple[str, ...]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for tool in tools:
        groups.setdefault(tool.partition(".")[0], []).append(tool)
    return {name: " ".join(members) for name, members in groups.items()}


def _refuse_if_rounded(digits: str) -> None:
    if abs(int(digits)) > MAX_SAFE_INTEGER:
        raise ValueError("an integer past 2^53 would be rounded. Write it as a string.")


def _settling(result: Settled) -> str:
    step: dict[str, Json] = {"id": result.id, "now": result.now}
    if result.error is not None:
        step["error"] = result.error
    elif not result.undefined:
        step["value"] = result.value
    return _encode(["settle", step])


def _explain(cause: Cause, limits: ScriptLimits) -> str:
    match cause:
        case "time":
            return f"The script passed its time limit of {limits.seconds:g} seconds. Look for a loop that never ends."
        case "memory":
            return f"The script passed its memory limit of {limits.megabytes} MB. Keep less data at once."
        case "calls":
            return f"The script passed its limit of {MAX_CALLS:,} tool calls. Look for a loop that never ends."
        case "crash" | "neighbour":
            return "The script crashed its sandbox. Look for a value that grows without end."
