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
