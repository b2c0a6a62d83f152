"""Notices from Python: what they hold, and what becomes of them when the receiver fails."""

import json
import logging
import os
import subprocess
import sys

import pytest

from axon.journal.outbox import Notice, Outbox
from axon.notices import notifier
from axon.notices import receiver as receiver_module
from axon.notices.receiver import Undelivered
from axon.testing import answer
from tests.cluster.clustering import until
from tests.journal.test_journal import finished
from tests.notices.receiving import SECRET, URL_SECRET
from tests.servers import free_port
from tests.test_manual_examples import CODE_BLOCK, ROOT

DECLARATIONS = """
tool Send { source: "send"  risk: destructive  expires: 3d }
agent Clerk { tools: [Send] }
agent Talker {}
"""
BLOCKS = dict(CODE_BLOCK.findall((ROOT / "docs/notices.md").read_text()))


@pytest.fixture(autouse=True)
def declarations(sample):
    sample.declare(DECLARATIONS)


def outbox_of(app):
    return Outbox(app.project.journal.open_database)


async def test_a_run_gets_a_notice_each_time_that_it_parks_or_ends_and_none_holds_content(sample, receiver):
    app = sample.app(answer('await Send("private 1")\nawait Send("private 2")\nconst result = "private 3"'))
    first = await app.run("Clerk", "private 4", tenant="north", session="private 5")
    second = await app.review(first.id, approve=True, by="private 6")
    await app.review(first.id, approve=True, by="private 6")
    await until(outbox_of(app).is_empty)

    notices = sorted((post.notice for post in receiver.posts), key=lambda notice: notice["data"]["seq"])
    assert [notice["type"] for notice in notices] == ["run.escalated", "run.escalated", "run.done"]
    assert notices[1]["data"]["questions"][0]["at"] == second.questions[0].at
    row = next(row for row in await app.audit(first.id) if row.tag == "run:escalated")
    [question] = first.questions
    data = {
        "id": first.id,
        "seq": row.seq,
        "name": "Clerk",
        "tenant": "north",
        "status": "escalated",
        "stuck_on": "approval",
        "questions": [{"at": question.at, "reason": "approval", "expires": question.expires}],
    }
    assert notices[0] == {"type": "run.escalated", "timestamp": row.time, "data": data}
    assert json.loads(BLOCKS["json"])["data"].keys() == data.keys()
    assert len({post.headers["webhook-id"] for post in receiver.posts}) == 3
    assert not any(b"private" in post.body for post in receiver.posts)


async def test_turning_notices_on_posts_nothing_of_earlier_runs(sample, receiver):
    sample.write("axon.toml", "")
    await sample.app("Hello.").run("Talker", "Hi")
    sample.write("axon.toml", receiver.settings)
    app = sample.app("Hello.")
    run = await app.run("Talker", "Hi")
    await until(outbox_of(app).is_empty)
    assert receiver.taken() == [(run.id, "done")]


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (500, "answered 500."),
        (410, "answered 410."),
        (307, "answered 307, a redirect, which Axon does not follow."),
        (None, "did not answer within 2 s."),
    ],
)
async def test_a_notice_is_posted_again_until_it_is_taken(sample, receiver, caplog, monkeypatch, status, reason):
    caplog.set_level(logging.DEBUG)
    if status is None:
        monkeypatch.setattr(receiver_module, "TIMEOUT_SECONDS", 2)
    receiver.status, receiver.headers = status, {"location": "/elsewhere"}
    app = sample.app("Hello.")
    run = await app.run("Talker", "Hi")
    await until(lambda: len({post.headers["webhook-timestamp"] for post in receiver.posts}) > 1)
    assert f"the receiver at `notify.url` {reason}" in caplog.text
    receiver.status = 204
    await until(outbox_of(app).is_empty)
    assert set(receiver.taken()) == {(run.id, "done")}
    assert len({(post.path, post.headers["webhook-id"], post.body) for post in receiver.posts}) == 1
    await app.project.close()
    for secret in (SECRET.removeprefix("whsec_"), URL_SECRET):
        assert secret not in caplog.text + sample.stored


async def test_the_next_process_posts_what_an_unreachable_receiver_left(sample, receiver, caplog, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NOTIFY_URL", f"http://127.0.0.1:{free_port()}/")
        patch.setattr(notifier, "_pause_after", lambda *_: 3600)
        async with sample.app("Hello.") as app:
            first = await app.run("Talker", "Hi")
            await until(lambda: "the receiver at `notify.url` is unreachable." in caplog.text)
    second = await sample.app("Hello.").run("Talker", "Hi")
    await until(lambda: set(receiver.taken()) == {(first.id, "done"), (second.id, "done")})


async def test_processes_share_a_backlog_and_post_each_notice_once(sample, receiver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("NOTIFY_SECRET")
        journal = sample.app().project.journal
        runs = [await finished(journal) for _ in range(60)]
    for _ in range(3):
        sample.app().project.notices.watch()
    await until(outbox_of(sample.apps[0]).is_empty)
    assert sorted(receiver.taken()) == sorted((run.id, "done") for run in runs)


async def test_a_receiver_that_takes_nothing_is_not_sent_the_whole_backlog(sample, receiver, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("NOTIFY_SECRET")
        journal = sample.app().project.journal
        for _ in range(60):
            await finished(journal)
    receiver.status = 503
    monkeypatch.setattr(notifier, "_backoff", lambda *_: 3600)
    async with sample.app() as app:
        app.project.notices.watch()
        await until(lambda: len(receiver.posts) >= notifier.POSTS_AT_ONCE)
    assert len(receiver.posts) <= 2 * notifier.POSTS_AT_ONCE  # One more batch is tried as the project closes.


@pytest.mark.parametrize(
    ("attempt", "retry_after", "shortest", "longest"),
    [(1, 0, 0.75, 1), (4, 0, 6, 8), (10**6, 0, 450, 600), (1, 120, 120, 120), (1, float("inf"), 600, 600)],
)
def test_the_pause_doubles_up_to_a_limit_and_heeds_retry_after(attempt, retry_after, shortest, longest):
    assert shortest <= notifier._pause_after(Notice("id", "{}", attempt), Undelivered("", retry_after)) <= longest


async def test_the_manuals_receiver_verifies_and_prints_a_notice(sample, monkeypatch):
    port = str(free_port())
    sample.write("axon.toml", BLOCKS["toml"].replace("8500", port))
    monkeypatch.setenv("NOTIFY_SECRET", SECRET)
    printed = sample.root / "printed.txt"
    command = [sys.executable, "-c", BLOCKS["python"].replace("8500", port)]
    with printed.open("w") as output, subprocess.Popen(command, env=os.environ, stdout=output) as server:
        try:
            app = sample.app("Hello.")
            run = await app.run("Talker", "Hi")
            await until(outbox_of(app).is_empty)
        finally:
            server.kill()
    assert printed.read_text() == f"Run {run.id} of Talker is done.\n"
