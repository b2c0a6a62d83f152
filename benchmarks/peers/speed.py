"""One typed request with no tools: its time when warm and when cold, and the memory after many."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from benchmarks.peers.harness import (
    AGENT_LIBRARIES,
    AXON,
    CODE_MODE,
    EVERYONE,
    INSTRUCTOR,
    SDK,
    WorkerProcess,
    print_who_is_ahead,
)
from benchmarks.peers.replies import Answer, Script
from benchmarks.tables import table, target

WARM_UP, ROUNDS, TURN = 50, 20, 25
COLD_ROUNDS = 5
MARKS = (100, 1_000, 2_500, 5_000, 7_500, 10_000)
PEERS_LAST_MARK = 1_000

TICKET = Script(
    'const result = { id: {n}, title: "Printer on fire", urgent: true, tags: ["printer", "fire"] }',
    'answer(id={n}, title="Printer on fire", urgent=True, tags=["printer", "fire"])',
)
TICKET_JSON = Answer('{"id":{n},"title":"Printer on fire","urgent":true,"tags":["printer","fire"]}')


def ticket(number):
    """The right answer to the job `ticket`."""
    return {"id": number, "title": "Printer on fire", "urgent": True, "tags": ["printer", "fire"]}


def _file_tickets(worker, numbers):
    # Code mode may answer without a script, which is quicker.
    scripted = worker.contender.writes_scripts and worker.contender is not CODE_MODE
    return worker.time_job("ticket", [TICKET if scripted else TICKET_JSON], map(ticket, numbers), numbers=numbers)


def _in_turn(round):
    """The contenders' order in a round. Each round starts with another, so that none always follows the same one."""
    first = round % len(EVERYONE)
    return EVERYONE[first:] + EVERYONE[:first]


def warm(provider):
    """Reports the time of a request in a warm process, and returns each contender's median."""
    times = {each: [] for each in EVERYONE}
    with ExitStack() as stack:
        workers = {each: stack.enter_context(WorkerProcess(each, provider)) for each in EVERYONE}
        for worker in workers.values():
            _file_tickets(worker, range(WARM_UP))
        before = {each: worker.processor_seconds() for each, worker in workers.items()}
        for round in range(ROUNDS):
            first = WARM_UP + round * TURN
            for each in _in_turn(round):
                times[each] += [1000 * seconds for seconds in _file_tickets(workers[each], range(first, first + TURN))]
        processor = {each: 1000 * (workers[each].processor_seconds() - before[each]) for each in EVERYONE}
    medians = {each: median(times[each]) for each in EVERYONE}
    rows = [
        [each.name, *(f"{ms:.1f}" for ms in (medians[each], quantiles(all)[2], processor[each] / len(all)))]
        for each, all in times.items()
    ]
    table(
        "A warm request",
        f"{ROUNDS * TURN} typed requests each, in interleaved turns of {TURN}. Every reply is new. Axon's time has the "
        "compiler's check, the capsule and the value check in it. Processor time counts every process.",
        ["", "Median, ms", "Upper quartile, ms", "Processor, ms"],
        rows,
    )
    fastest = min(AGENT_LIBRARIES, key=medians.get)
    target(f"Axon's time over the fastest agent library's ({fastest.name})", medians[AXON] / medians[fastest], 1)
    target("Axon's time over instructor's", medians[AXON] / medians[INSTRUCTOR], 1)
    print_who_is_ahead("time", medians)
    print_who_is_ahead("processor time", processor)
    return medians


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
