"""The time of a typed request when warm and when cold, that of a durable run, and the memory after many requests."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from benchmarks.peers.harness import (
    AGENT_LIBRARIES,
    AXON,
    CODE_MODE,
    EVERYONE,
    INSTRUCTOR,
    LANGGRAPH,
    OPENAI_AGENTS,
    PYDANTIC_AI,
    SDK,
    WorkerProcess,
    print_who_is_ahead,
)
from benchmarks.peers.replies import Answer, Calls, Script
from benchmarks.tables import table, target

WARM_UP, ROUNDS, TURN = 50, 20, 25
RUN_WARM_UP, RUN_ROUNDS, RUN_TURN = 20, 10, 20
COLD_ROUNDS = 5
MARKS = (100, 1_000, 2_500, 5_000, 7_500, 10_000)
PEERS_LAST_MARK = 1_000

TICKET = Script(
    'const result = { id: {n}, title: "Printer on fire", urgent: true, tags: ["printer", "fire"] }',
    'answer(id={n}, title="Printer on fire", urgent=True, tags=["printer", "fire"])',
)
TICKET_JSON = Answer('{"id":{n},"title":"Printer on fire","urgent":true,"tags":["printer","fire"]}')
PAYMENT = Script(
    'const cents{n} = await charge(500)\nawait read_file("00.log")\nconst result = { cents: cents{n} }',
    'cents{n} = await charge(cents=500)\nawait read_file(name="00.log")\nanswer(cents=cents{n})',
)
PAYMENT_CALLS = [Calls([("charge", {"cents": 500}), ("read_file", {"name": "00.log"})]), Answer('{"cents":500}')]

DURABILITY = {
    AXON: "Its journal. Each call of the model and each effect waits until its row is synced to the disk.",
    LANGGRAPH: '`SqliteSaver`, with the default `durability="async"`: a checkpoint is synced while the next step runs.',
    OPENAI_AGENTS: "`SQLiteSession`. It syncs the conversation after each turn, and resumes no interrupted run.",
    PYDANTIC_AI: "DBOS on SQLite. The result of each step is synced before the next step, but not that a step began.",
}
"""Those that can store a run in SQLite, and what each stores with its default settings."""


def ticket(number):
    """The right answer to the job `ticket`."""
    return {"id": number, "title": "Printer on fire", "urgent": True, "tags": ["printer", "fire"]}


def _file_tickets(worker, numbers, **options):
    # Code mode may answer without a script, which is quicker.
    scripted = worker.contender.writes_scripts and worker.contender is not CODE_MODE
    steps = [TICKET if scripted else TICKET_JSON]
    return worker.time_job("ticket", steps, map(ticket, numbers), numbers=numbers, **options)


def _make_payments(worker, numbers, **options):
    (worker.folder / "logs").mkdir(exist_ok=True)
    (worker.folder / "logs" / "00.log").write_text("09:00 INFO request served")
    steps = [PAYMENT] if worker.contender.writes_scripts else PAYMENT_CALLS
    return worker.time_job("numbered payment", steps, [{"cents": 500}] * len(numbers), numbers=numbers, **options)


def _in_turn(round, contenders=EVERYONE):
    """The contenders' order in a round. Each round starts with another, so that none always follows the same one."""
    first = round % len(contenders)
    return contenders[first:] + contenders[:first]


def _time_warm(provider, contenders, do_jobs, *, warm_up, rounds, turn):
    """Times `do_jobs` in interleaved turns. Returns the ms of each contender's jobs, and its processor ms for a job."""
    times = {each: [] for each in contenders}
    with ExitStack() as stack:
        workers = {each: stack.enter_context(WorkerProcess(each, provider)) for each in contenders}
        for worker in workers.values():
            do_jobs(worker, range(warm_up))
        before = {each: worker.processor_seconds() for each, worker in workers.items()}
        for round in range(rounds):
            first = warm_up + round * turn
            for each in _in_turn(round, contenders):
                times[each] += [1000 * seconds for seconds in do_jobs(workers[each], range(first, first + turn))]
        used = {each: workers[each].processor_seconds() - before[each] for each in contenders}
    return times, {each: 1000 * used[each] / len(times[each]) for each in contenders}


def _time_rows(times, processor):
    return [
        [each.name, *(f"{ms:.1f}" for ms in (median(all), quantiles(all)[2], processor[each]))]
        for each, all in times.items()
    ]


def warm(provider):
    """Reports the time of a request in a warm process, and returns each contender's median."""
    times, processor = _time_warm(provider, EVERYONE, _file_tickets, warm_up=WARM_UP, rounds=ROUNDS, turn=TURN)
    medians = {each: median(times[each]) for each in EVERYONE}
    table(
        "A warm request",
        f"{ROUNDS * TURN} typed requests each, in interleaved turns of {TURN}. Every reply is new. Axon's is a "
        "literal, which it checks against the type with no compiler or capsule. Processor time counts every process.",
        ["", "Median, ms", "Upper quartile, ms", "Processor, ms"],
        _time_rows(times, processor),
    )
    fastest = min(AGENT_LIBRARIES, key=medians.get)
    target(f"Axon's time over the fastest agent library's ({fastest.name})", medians[AXON] / medians[fastest], 1)
    target("Axon's time over instructor's", medians[AXON] / medians[INSTRUCTOR], 1)
    print_who_is_ahead("time", medians)
    print_who_is_ahead("processor time", processor)
    return medians


def durable_run(provider):
    """Reports the time of a new run that is stored in SQLite, in a warm process, with no tools and with two."""
    table(
        "What a durable run stores",
        "Each library has its default settings, and its SQLite file in the same temporary folder.",
        ["", "Stores"],
        [[each.name, stored] for each, stored in DURABILITY.items()],
    )
    _report_durable_run(provider, "with no tools", "Each is one call of the model.", _file_tickets)
    method = "Each charges a card and reads a file: in one script, or in one reply of tool calls and then the answer."
    _report_durable_run(provider, "with an effect", method, _make_payments)


def _report_durable_run(provider, kind, method, do_jobs):
    do_durably = partial(do_jobs, durable=True)
    times, processor = _time_warm(
        provider, tuple(DURABILITY), do_durably, warm_up=RUN_WARM_UP, rounds=RUN_ROUNDS, turn=RUN_TURN
    )
    table(
        f"A durable run {kind}",
        f"{RUN_ROUNDS * RUN_TURN} new runs each, in interleaved turns of {RUN_TURN}. {method} Every script is new.",
        ["", "Median, ms", "Upper quartile, ms", "Processor, ms"],
        _time_rows(times, processor),
    )
    medians = {each: median(all) for each, all in times.items()}
    fastest = min((each for each in medians if each is not AXON), key=medians.get)
    target(f"Axon's time over the fastest peer's ({fastest.name})", medians[AXON] / medians[fastest], 1)
    print_who_is_ahead("processor time", processor)


def cold(provider):
    """Reports the time from starting Python to the first answer, and returns each contender's median."""
    times, processor = ({each: [] for each in EVERYONE} for _ in range(2))
    for round in range(COLD_ROUNDS):
        for each in _in_turn(round):
            start = time.perf_counter()
            with WorkerProcess(each, provider) as worker:
                _file_tickets(worker, [round])
                times[each].append(time.perf_counter() - start)
                processor[each].append(worker.processor_seconds())
    medians = {each: median(times[each]) for each in EVERYONE}
    table(
        "A cold process",
        f"From starting Python to the first answer, {COLD_ROUNDS} times each, interleaved, with byte code compiled. "
        "Every peer imports OpenAI's SDK. Axon sends its one POST with that SDK's HTTP library.",
        ["", "Median, s", "Processor, s"],
        [[each.name, f"{medians[each]:.2f}", f"{median(processor[each]):.2f}"] for each in EVERYONE],
    )
    fastest = min((each for each in EVERYONE if each not in (AXON, SDK)), key=medians.get)
    target(f"Axon's time over the fastest peer's ({fastest.name})", medians[AXON] / medians[fastest], 0.9)
    for command in ("--help", "check"):
        target(f"the number of SDKs that `axon {command}` imports", _sdks_imported(command), 0)
    print_who_is_ahead("time", medians)
    return medians


def _sdks_imported(command):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "axon.toml").write_text('model = "anthropic:claude-sonnet-4-6"')
        Path(folder, "clerk.axon").write_text('agent Clerk { goal: "Answer." }')
        arguments = [sys.executable, "-X", "importtime", "-m", "axon", command]
        imports = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=True).stderr
    return len({line.rpartition("|")[2].strip() for line in imports.splitlines()} & {"openai", "anthropic"})


def memory(provider):
    """Reports each contender's memory after many requests."""
    sizes = {each: {} for each in EVERYONE}
    for each in EVERYONE:
        with WorkerProcess(each, provider) as worker:
            for done in range(100, (MARKS[-1] if each is AXON else PEERS_LAST_MARK) + 1, 100):
                _file_tickets(worker, range(done - 100, done))
                sizes[each][done] = worker.megabytes()

    def around(each, mark):
        return median(size for done, size in sizes[each].items() if mark - min(mark // 2, 1_000) < done <= mark)

    table(
        "Memory after many requests",
        "Resident megabytes of all of a contender's processes. Collectors make it rise and fall, so a figure is the "
        f"median of the last samples before its mark. The peers stop at {PEERS_LAST_MARK:,}, to keep the run short.",
        ["Requests", *(f"{mark:,}" for mark in MARKS)],
        [[each.name, *(f"{around(each, m):.0f}" if m in sizes[each] else "" for m in MARKS)] for each in EVERYONE],
    )
    growth = around(AXON, MARKS[-1]) / around(AXON, MARKS[2])
    target(f"Axon's memory after {MARKS[-1]:,} requests over that after {MARKS[2]:,}", growth, 1.05)
    print_who_is_ahead("memory", {each: around(each, PEERS_LAST_MARK) for each in EVERYONE})
