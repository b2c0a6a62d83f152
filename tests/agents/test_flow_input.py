import pytest

from axon import Axon


@pytest.mark.parametrize(
    ("input", "bound"),
    [
        ({"text": "hi"}, {"text": "hi"}),
        ({"note": {"text": "hi"}}, {"text": "hi"}),
        ('{"note": {"text": "hi"}}', {"text": "hi"}),
        ({"note": {}}, {}),
        ({}, {}),
    ],
)
async def test_a_lone_argument_whose_fields_are_all_optional_is_not_lost(tmp_path, input, bound):
    (tmp_path / "a.axon").write_text("type Note { text: String? }\nflow Echo(note: Note) -> Note { return note }")
    async with Axon(tmp_path) as app:
        assert (await app.run("Echo", input)).output == bound


@pytest.mark.parametrize("secret", ["4111 1111 1111 1111", 4111111111111111])
async def test_a_value_of_the_wrong_type_is_not_quoted_in_the_stored_error(tmp_path, secret):
    def card() -> object:
        return secret

    (tmp_path / "a.axon").write_text("flow Pay() -> Bool { step Read { card() }\n return Read.output }")
    async with Axon(tmp_path, tools=[card]) as app:
        run = await app.run("Pay")
    assert "expected" in run.error
    assert "4111" not in run.error
