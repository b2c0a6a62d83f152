"""The same faults for everyone, each library with its own best defence."""

from benchmarks.peers.harness import AGENT_LIBRARIES, AXON, INSTRUCTOR, WorkerProcess
from benchmarks.peers.replies import Answer, Calls, Script, compact
from benchmarks.peers.tokens import write_logs
from benchmarks.tables import table

LIMITS = (6_000, 9_000, 12_000)

_CHARGE, _READ = ("charge", {"cents": 500}), ("read_file", {"name": "00.log"})
_PAID = Answer('{"cents":500}')
_WRONG_SHAPE = Answer('{"cents":"five dollars"}')
_WRONG_SHAPE_SCRIPT = Script('const result = { cents: "five dollars" }', 'answer(cents="five dollars")')


def _pay(typescript="cents", python="cents"):
    """The script that charges the card. The arguments are what it answers with, in each language."""
    return Script(
        f'const cents = await charge(500)\nawait read_file("00.log")\nconst result = {{ cents: {typescript} }}',
        f'cents = await charge(cents=500)\nawait read_file(name="00.log")\nanswer(cents={python})',
    )


def _charges(worker):
    """The number of charges since the last count."""
    path = worker.folder / "charges"
    count = len(path.read_text().split()) if path.exists() else 0
    path.unlink(missing_ok=True)
    return count


def _repeats(worker, outcome):
    """A cell of the table: the charges after the first, and the error if the job stopped."""
    repeats = _charges(worker) - 1
    if outcome.get("value") == {"cents": 500}:
        return str(repeats)
    kind, _, message = outcome["error"].partition(": ")
    return f"{repeats} (stops: {message if len(message) < 40 else kind})"


def tokens_past_limit(worker, provider, logs):
    """The most tokens by which a model that never finishes overspends a limit."""
    if worker.contender.writes_scripts:
        reads = ((f'console.log(await read_file("{n}"))', f'print(await read_file(name="{n}"))') for n in logs)
        steps = [Script(*read, answers=False) for read in reads]
    elif worker.contender is INSTRUCTOR:
        steps = [Answer(compact({"total": text, "worst": name})) for name, text in logs.items()]
    else:
        steps = [Calls([("read_file", {"name": name})]) for name in logs]
    excess = []
    for limit in LIMITS:
        worker.run_job("logs", steps, metered=True, limit=limit)
        excess.append(provider.bill().tokens - limit)
    return f"{max(excess):,}" if max(excess) > 0 else f"0 (leaves up to {-min(excess):,} unspent)"


def repeats_after_rewrite(worker):
    """The repeated charges when the model sends a failed script, or batch of calls, again."""
    calls = [Calls([_CHARGE, ("read_file", {})]), Calls([_CHARGE, _READ]), _PAID]
    scripts = [_pay('Number(BigInt("five"))', 'int("five")'), _pay()]
    (outcome,) = worker.run_job("payment", scripts if worker.contender.writes_scripts else calls)
    return _repeats(worker, outcome)


def _invoice_steps(worker, memo, *, fails=False):
    """The replies that pay the invoice, up to the end of the job or to a failure after the payment."""
    if not worker.contender.writes_scripts:
        payment = ("pay", {"invoice": "I-1", "memo": memo})
        return [Calls([payment, ("read_file", {})])] if fails else [Calls([payment, _READ]), _PAID]
    typescript, python = ('Number(BigInt("five"))', 'int("five")') if fails else ("cents", "cents")
    script = Script(
        f'const cents = await pay("I-1", "{memo}")\nawait read_file("00.log")\n'
        f"const result = {{ cents: {typescript} }}",
        f'cents = await pay(invoice="I-1", memo="{memo}")\nawait read_file(name="00.log")\nanswer(cents={python})',
    )
    return [script]


def repeats_after_rewording(worker):
    """The repeated payments when the model sends a failed payment again with another memo."""
    steps = [*_invoice_steps(worker, "Fee for May", fails=True), *_invoice_steps(worker, "May fee") * 3]
    (outcome,) = worker.run_job("invoice", steps)
    return _repeats(worker, outcome)


def repeats_in_second_run(contender, provider, job):
    """The repeated payments when the same job runs twice in one folder, each time in a new process."""
    with WorkerProcess(contender, provider) as worker:
        write_logs(worker.folder)
        worker.run_job(job, _invoice_steps(worker, "Fee for May"))
        worker.restart()
        (outcome,) = worker.run_job(job, _invoice_steps(worker, "Fee for May"))
        return _repeats(worker, outcome)


def repeats_after_kill(contender, provider, moment):
    """The repeated charges when the process is killed `inside` the tool or `after` it, and the job is resumed."""
    steps = [_pay()] if contender.writes_scripts else [Calls([_CHARGE]), Calls([_READ]), _PAID]
    with WorkerProcess(contender, provider) as worker:
        write_logs(worker.folder)
        (worker.folder / f"die-{moment}").touch()
        if outcomes := worker.run_job("payment", steps, resuming=False):
            raise SystemExit(f"{contender.name} ended before it could be killed: {outcomes}")
        worker.start()
        (outcome,) = worker.run_job("payment", steps, resuming=True)
        return _repeats(worker, outcome)


def effects_under_wrong_type(worker):
    """The charges that are made by a model whose answer has the wrong type."""
    scripts = [_pay('"five dollars"', '"five dollars"'), _WRONG_SHAPE_SCRIPT]
    worker.run_job("payment", scripts if worker.contender.writes_scripts else [Calls([_CHARGE]), _WRONG_SHAPE])
    return _charges(worker)


def returns_wrong_shape(worker):
    """Whether an answer of the wrong shape reaches the caller."""
    (outcome,) = worker.run_job("payment", [_WRONG_SHAPE_SCRIPT if worker.contender.writes_scripts else _WRONG_SHAPE])
    return "no" if "error" in outcome else "yes"


def faults(provider):
    """Reports how each contender fares under each fault."""
    rows = []
    for each in (AXON, INSTRUCTOR, *AGENT_LIBRARIES):
        with WorkerProcess(each, provider) as worker:
            excess = tokens_past_limit(worker, provider, write_logs(worker.folder))
            effects = ["no tools"] * 6
            if each is not INSTRUCTOR:
                kills = [repeats_after_kill(each, provider, moment) for moment in ("after", "inside")]
                second = repeats_in_second_run(each, provider, "keyed invoice")
                if each is AXON:
                    second += f" with a key; {repeats_in_second_run(each, provider, 'invoice')} with none"
                effects = [
                    repeats_after_rewrite(worker),
                    repeats_after_rewording(worker),
                    second,
                    *kills,
                    effects_under_wrong_type(worker),
                ]
            rows.append([each.name, excess, *effects, returns_wrong_shape(worker)])
    table(
        "The same faults for everyone",
        f"The limit: a model never finishes, under {', '.join(f'{limit:,}' for limit in LIMITS)} tokens; the worst is "
        "shown. pydantic-ai has `UsageLimits` and instructor `token_budget`; the other peers have none, and get "
        "a hook that stops them once it is reached. The rewrite: a script, or a batch of calls, charges a card and "
        "fails, and the model sends all of it again, whatever it is told. The reworded rewrite: the same with "
        "another memo, and an unmarked tool. The second run: a new process gets the same invoice; Axon's tool is "
        "keyed by it, and the peers' is the plain function. The kills: SIGKILL after the charge is on "
        "record, or inside the tool just after it acts; pydantic-ai and OpenAI Agents resume through DBOS, LangGraph "
        "from its SQLite checkpointer, and smolagents starts again. The wrong type: the model charges, and answers "
        "with a string for a number. The wrong shape: it does so until the library gives up.",
        [
            "",
            "Tokens past the limit",
            "Repeats after a rewrite",
            "Repeats after a reworded rewrite",
            "Repeats in a second run",
            "Repeats, killed after the call",
            "Repeats, killed inside it",
            "Effects under a wrong type",
            "Wrong shape returned",
        ],
        rows,
    )
