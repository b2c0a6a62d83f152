"""Checks scripts against a few tools and runs them, as the engine would."""

from axon import typescript
from axon.capsule import Capsule, ScriptCode, Settled
from axon.typescript import CompiledScript, CompileErrors, Draft, Scope

SCOPE = Scope(
    """interface FileEntry { path: string; size: number }
declare const files: {
  list(folder: string): Promise<FileEntry[]>;
  read(path: string): Promise<string>;
};
declare const db: { query(sql: string): Promise<any>; fetch(): Promise<unknown> };""",
    frozenset({"files", "db"}),
    ask=True,
    tools=("files.list", "files.read", "db.query", "db.fetch"),
)
ENTRIES = [{"path": "a.txt", "size": 19}, {"path": "b.txt", "size": 5}]
RESULTS = {"files.list": ENTRIES, "files.read": "text", "db.query": 7, "db.fetch": {"id": 1, "tags": ["x"]}, "ask": 3}


async def check(source, output="number", *, expression="result", may_look=False, kept=()):
    contract = output and await typescript.contract(output, SCOPE)
    return await typescript.check(Draft(source, expression, may_look), SCOPE, contract, kept)


async def refusal(source, output="number", **options):
    verdict = await check(source, output, **options)
    assert isinstance(verdict, CompileErrors), verdict
    return "\n".join(verdict.diagnostics)


class Conversation:
    """Scripts that share their variables. Use it in a `with` block."""

    def __init__(self, output="number"):
        self.output, self.kept, self.calls = output, [], []
        self.capsule = Capsule(list(RESULTS), 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.capsule.close()

    async def look(self, source):
        return await self.run(source, expression=None, may_look=True)

    async def run(self, source, **options):
        script = await check(source, self.output, kept=self.kept, **options)
        assert isinstance(script, CompiledScript), script
        return await self.execute(script)

    async def execute(self, script):
        self.kept.append(script.kept)
        shape = self.output and (await typescript.contract(self.output, SCOPE)).shape
        progress = await self.capsule.run(ScriptCode(script.js, script.variables, script.lines), shape, 0)
        while progress.outcome is None:
            self.calls += progress.calls
            progress = await self.capsule.settle([Settled(call.id, 0, RESULTS[call.tool]) for call in progress.calls])
        return progress.outcome


async def outcome(source, output="number", **options):
    with Conversation(output) as conversation:
        return await conversation.run(source, **options)
