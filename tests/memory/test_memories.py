import asyncio
import json
import os
import random
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from axon import hub
from axon.errors import ProjectError, StorageError
from axon.memory import DEFAULT_MODEL, MAX_CHARACTERS, Memories, Namespace

EXACT = Namespace("Notes", "north", "", "exact", None)
SEMANTIC = replace(EXACT, retrieval="semantic")
HYBRID = replace(EXACT, retrieval="hybrid")

INVOICES = "Invoices go out on Fridays"
ALLERGY = "The client is allergic to peanuts"
PARKING = "Visitors park behind the warehouse"
TICKET = "Ticket ZX-4471 is about the printer"
FACTS = [INVOICES, ALLERGY, PARKING, TICKET]


@pytest.fixture
def memories(database):
    return Memories(database)


@pytest.fixture(scope="session")
def model():
    """Loads the default embedding model. Where it is unavailable, the test is skipped, or fails in CI."""
    try:
        hub.load_onnx(DEFAULT_MODEL)
    except ProjectError as reason:
        if os.environ.get("CI") == "true":
            pytest.fail(str(reason))
        pytest.skip(str(reason))


@pytest.fixture(params=["exact", "semantic", "hybrid"])
def namespace(request):
    """A namespace, once with each kind of retrieval."""
    if request.param != "exact":
        request.getfixturevalue("model")
    return replace(EXACT, retrieval=request.param)


async def remember(memories, namespace, *texts):
    """Remembers each text, with the text as its key."""
    for text in texts:
        await memories.remember(namespace, text, key=text)


async def recalled(memories, namespace, query, **options):
    """The texts that a query recalls, best first."""
    return [memory.text for memory in await memories.recall(namespace, query, **options)]


async def listed(memories, **filters):
    """The texts of the memories that match the filters, oldest first."""
    return [memory.text for memory in await memories.list(**filters)]


async def test_a_memory_lasts_and_stays_in_its_namespace(memories, namespace, connect, location):
    await remember(memories, namespace, INVOICES)
    later = Memories(connect(location))
    assert await recalled(later, namespace, "invoices") == [INVOICES]
    for change in ({"tenant": "south"}, {"tenant": "North"}, {"tenant": ""}, {"name": "Other"}, {"scope": "s"}):
        assert await recalled(later, replace(namespace, **change), "invoices") == []


async def test_a_crowded_namespace_hides_nothing_in_another(memories, namespace):
    await remember(memories, namespace, INVOICES)
    await remember(memories, replace(namespace, tenant="south"), *(f"invoices {n}" for n in range(30)))
    assert await recalled(memories, namespace, "invoices", limit=1) == [INVOICES]


async def test_exact_recall_stems_and_ignores_common_words(memories):
    await remember(memories, EXACT, *FACTS, "The Who")
    assert await recalled(memories, EXACT, "When is the INVOICE sent?") == [INVOICES]
    assert await recalled(memories, EXACT, "parking") == [PARKING]
    assert await recalled(memories, EXACT, "zx-4471") == [TICKET]
    assert await recalled(memories, EXACT, "What is the weather?") == []
    assert await recalled(memories, EXACT, "the who") == ["The Who"]


async def test_a_rare_word_outranks_common_ones(memories):
    await remember(memories, EXACT, "Okapi wants a refund", *(f"customer order {n}" for n in range(30)))
    best = await recalled(memories, EXACT, "customer order for Okapi", limit=3)
    assert (best[0], len(best)) == ("Okapi wants a refund", 3)


async def test_a_long_input_finds_what_bears_on_it(memories):
    await remember(memories, EXACT, *FACTS)
    pasted = " ".join(f"and then there was the item{n}" for n in range(20_000))
    assert await recalled(memories, EXACT, f"{pasted}. So can we serve peanuts?") == [ALLERGY]


async def test_other_scripts_and_spellings_are_found(memories):
    queries = {
        "发票每周五寄出": "发票什么时候寄出？",
        "小猫叫米米": "我的猫",
        "会議は東京で行われます": "東京はどうですか",
        "京都のホテルを予約しました": "ホテル",
        "회의는 서울에서 열립니다": "서울",
        "ประชุมที่กรุงเทพ": "กรุงเทพ",
        "Счета отправляют в пятницу": "СЧЕТА",
        "बैठक दिल्ली में है": "दिल्ली",
        "Le café de Zoë": "cafe\u0301",
        "Die Hauptstraße": "HAUPTSTRASSE",
        "\ufeffＦｕｌｌ\twidth\r\n": "full",
        "before\0after\0nul": "nul\0",
        "ship it 🚀": "🚀",
    }
    await remember(memories, EXACT, *queries)
    assert {text: await recalled(memories, EXACT, query) for text, query in queries.items()} == {
        t: [t] for t in queries
    }


async def test_any_text_is_a_safe_memory_and_query(memories, namespace):
    pieces = [*"\"'*^:()-+&|!\\{}%?;#\0 \u0301東\ud83d", "AND", "OR", "NOT", "NEAR(", "words:", "<->", "$1", "x" * 3000]
    rng = random.Random(0)
    await remember(memories, replace(namespace, tenant="south"), "x AND near words 東")
    for n in range(60 if namespace.retrieval == "exact" else 8):
        noise = "".join(rng.choices(pieces, k=rng.randint(1, 6)))[:5000]
        await remember(memories, namespace, f"mark{n} {noise}")
        assert {memory.tenant for memory in await memories.recall(namespace, noise)} <= {"north"}
        assert any(
            text.startswith(f"mark{n} ") for text in await recalled(memories, namespace, f"mark{n} {noise}", limit=99)
        )


async def test_a_key_acts_once_and_equal_texts_are_one_memory(memories):
    await memories.remember(EXACT, INVOICES, "first")
    [before] = await memories.list()
    await memories.remember(EXACT, ALLERGY, "first")
    assert await memories.list() == [before]
    await asyncio.gather(*(memories.remember(EXACT, INVOICES, f"key {n}") for n in range(8)))
    [after] = await memories.list()
    assert (after.id, after.time > before.time) == (before.id, True)


@pytest.mark.parametrize(
    ("text", "cause"), [("x" * (MAX_CHARACTERS + 1), "at most"), (" \n", "empty")], ids=["long", "empty"]
)
async def test_a_text_that_cannot_be_kept_is_refused(memories, text, cause):
    with pytest.raises(ProjectError, match=cause):
        await memories.remember(EXACT, text, "key")
    assert await memories.list() == []


async def test_a_decayed_memory_is_not_recalled_and_is_deleted(memories, namespace, monkeypatch):
    namespace = replace(namespace, decay=3600)
    with monkeypatch.context() as patch:
        yesterday = time.time() - 86_400
        patch.setattr(time, "time", lambda: yesterday)
        await remember(memories, namespace, "Invoices went out on Mondays")
        await remember(memories, replace(namespace, scope="an old session"), PARKING)
        await remember(memories, replace(namespace, name="Lasting", decay=None), ALLERGY)
    await remember(memories, namespace, INVOICES)
    assert await recalled(memories, namespace, "invoices") == [INVOICES]
    await memories.prepare(namespace)
    assert await listed(memories) == [ALLERGY, INVOICES]


async def test_deleting_takes_only_what_matches_every_filter(memories, namespace):
    await remember(memories, namespace, INVOICES, ALLERGY)
    await remember(memories, replace(namespace, tenant="south"), INVOICES)
    await remember(memories, replace(namespace, scope="run"), PARKING)
    first, *_ = await memories.list(name="Notes", tenant="north")
    assert await memories.delete(ids=[first.id], tenant="south") == await memories.delete(ids=[]) == []
    assert await memories.delete(ids=[first.id]) == [first]
    assert [memory.text for memory in await memories.delete(scope="run")] == [PARKING]
    with pytest.raises(ProjectError, match="which memories"):
        await memories.delete()
    assert INVOICES not in await recalled(memories, namespace, "invoices")
    assert await listed(memories) == [ALLERGY, INVOICES]


@pytest.mark.parametrize("others", [0, 300])
async def test_a_deleted_memory_is_gone_from_the_files(connect, tmp_path, others):
    memories = Memories(connect(tmp_path / "axon.db"))
    await remember(memories, replace(EXACT, tenant="south"), "the password is swordfish")
    await asyncio.gather(*(remember(memories, EXACT, f"note {n}") for n in range(others)))
    await memories.delete(tenant="south")
    assert not any(b"wordfish" in each.read_bytes() for each in tmp_path.iterdir())


async def test_recalling_from_nothing_writes_nothing(connect, tmp_path, namespace):
    memories = Memories(connect(tmp_path / ".axon" / "axon.db"))
    await memories.prepare(replace(namespace, decay=1))
    assert await recalled(memories, namespace, "invoices") == await memories.delete(scope="run") == []
    assert not list(tmp_path.iterdir())


async def test_a_copy_is_whole_and_safe_to_repeat(memories, namespace, connect, tmp_path):
    source = Memories(connect(tmp_path / "source.db"))
    await remember(source, namespace, *FACTS)
    await asyncio.gather(*(remember(source, replace(EXACT, tenant="south"), f"note {n}") for n in range(210)))
    assert [await source.copy_to(memories), await source.copy_to(memories)] == [214, 214]
    await memories.remember(namespace, "another text under a spent key", key=INVOICES)
    assert set(await memories.list()) == set(await source.list())
    assert await recalled(memories, namespace, "peanuts", limit=1) == [ALLERGY]


async def test_a_newer_format_is_refused(memories, database):
    await remember(memories, EXACT, INVOICES)
    await database.write(lambda sql: sql("UPDATE formats SET version = 99"))
    with pytest.raises(StorageError, match="newer version"):
        await Memories(database).recall(EXACT, "invoices")


@pytest.mark.usefixtures("model")
class TestMeaning:
    async def test_semantic_recall_needs_no_shared_word(self, memories):
        await remember(memories, SEMANTIC, *FACTS)
        assert await recalled(memories, SEMANTIC, "Which day do we bill?", limit=1) == [INVOICES]
        assert await recalled(memories, SEMANTIC, "dietary restrictions") == [ALLERGY]

    async def test_hybrid_recall_finds_by_either(self, memories):
        await remember(memories, HYBRID, *FACTS)
        assert set(await recalled(memories, HYBRID, "dietary restrictions, 4471", limit=2)) == {ALLERGY, TICKET}

    async def test_the_end_of_a_long_memory_counts(self, memories):
        long = "The quarterly report covers revenue and costs. " * 102 + ALLERGY
        await remember(memories, SEMANTIC, long, PARKING)
        assert await recalled(memories, SEMANTIC, "nut allergy") == [long]

    async def test_memories_kept_under_exact_retrieval_are_embedded_when_needed(self, memories):
        await memories.prepare(SEMANTIC)
        await remember(memories, EXACT, *FACTS)
        assert await recalled(memories, SEMANTIC, "dietary restrictions") == [ALLERGY]

    async def test_a_change_of_model_embeds_again(self, memories, database, tmp_path):
        # The same weights under shuffled tokens: vectors of the same length that mean something else.
        tokenizer = json.loads(hub.fetch(DEFAULT_MODEL, "tokenizer.json").read_text())
        words = list(tokenizer["model"]["vocab"])[2000:]
        tokenizer["model"]["vocab"].update(zip(reversed(words), range(2000, 2000 + len(words)), strict=True))
        (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
        (tmp_path / "model.onnx").symlink_to(hub.onnx_file(DEFAULT_MODEL))
        await remember(memories, SEMANTIC, *FACTS)
        for store in (Memories(database, str(tmp_path)), memories):
            assert [await recalled(store, SEMANTIC, fact, limit=1) for fact in FACTS] == [[fact] for fact in FACTS]


async def test_a_model_that_cannot_be_had_is_an_error_and_no_step_down(database, tmp_path):
    memories = Memories(database, str(tmp_path))
    await remember(memories, EXACT, INVOICES)
    with pytest.raises(ProjectError, match=r"has no onnx/model\.onnx"):
        await memories.recall(HYBRID, "invoices")


def test_exact_retrieval_needs_no_extra_and_semantic_names_it(tmp_path):
    source = f"""
import asyncio, pathlib, sys
sys.modules.update(dict.fromkeys(["numpy", "onnxruntime", "tokenizers", "huggingface_hub", "psycopg"]))
from axon.storage.sqlite import Sqlite
from axon.memory import Memories, Namespace
memories = Memories(Sqlite(pathlib.Path("axon.db")))
asyncio.run(memories.remember({EXACT!r}, "invoices", "key"))
print(asyncio.run(memories.recall({EXACT!r}, "invoice"))[0].text)
asyncio.run(memories.prepare({SEMANTIC!r}))
"""
    done = subprocess.run([sys.executable, "-c", source], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "invoices\n"
    assert done.stderr.endswith("Run `pip install 'axon-runtime[onnx]'`.\n")


async def test_a_memory_keeps_its_label_until_the_same_text_is_stored_with_none(memories):
    await memories.remember(EXACT, INVOICES, "a")
    await memories.remember(EXACT, INVOICES, "b", "Inbox")
    await memories.remember(EXACT, PARKING, "c", "Inbox")
    await memories.remember(EXACT, PARKING, "d", "Inbox")
    assert {memory.text: memory.untrusted for memory in await memories.list()} == {INVOICES: None, PARKING: "Inbox"}
    await memories.remember(EXACT, PARKING, "e")
    assert [memory.untrusted for memory in await memories.recall(EXACT, "warehouse")] == [None]
