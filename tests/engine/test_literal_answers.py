"""An answer that is only a literal, as a request and a run see it."""

import pytest

from axon import Conversation, typescript
from axon.capsule import Capsule
from axon.testing import answer, look


@pytest.fixture
def long_way(monkeypatch):
    """The names of the parts that have been given a script, in order."""
    used = []

    def count(owner, name, part):
        real = getattr(owner, name)

        def counted(*arguments, **keywords):
            used.append(part)
            return real(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)

    count(typescript, "check", "compiler")
    count(Capsule, "run", "capsule")
    return used


async def test_a_literal_needs_neither_the_compiler_nor_a_capsule(sample, long_way):
    app = sample.app(answer("const result = { n: 1 }"))
    assert await app.request("go", output="{ n: number }") == {"n": 1}
    assert long_way == []


async def test_a_wrong_literal_gets_the_compilers_message(sample, long_way):
    app = sample.app(answer("const result = { n: 'a' }"), answer("const result = { n: 1 }"))
    assert await app.request("go", output="{ n: number }") == {"n": 1}
    assert "Type 'string' is not assignable to type 'number'" in sample.last_told
    assert long_way == ["compiler"]


@pytest.mark.parametrize("looks", [[], [look("const result = [0]; console.log(result)")]])
async def test_a_later_request_sees_a_literal_result(sample, looks):
    doubling = '<script>const twice = 2 * result[0]</script><template lang="json">{{ twice }}</template>'
    app = sample.app(*looks, answer("const result = [21]"), doubling)
    conversation = Conversation()
    await app.request("one", output="number[]", conversation=conversation)
    assert await app.request("two", output="number", conversation=Conversation.loads(conversation.dumps())) == 42
