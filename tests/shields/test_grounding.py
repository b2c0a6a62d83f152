import pytest

from axon.shields import Evidence
from axon.shields.grounding import Grounds
from tests.shields.scanning import reasons

EVIDENCE = Evidence(
    given=[
        "The bridge opened on 1932-03-19 and has forty-two staff. See https://city.example/bridge",
        "The mayor said: 'This is a great day for the city and all who live here.'",
        {"growth": 0.473, "revenue": 1234567},
    ],
    computed=["sum 1018.5", "average 88.8", "https://invented.example/a"],
    scripts=["console.log('sum', sum(tolls)); console.log('average', 88.8, 'https://invented.example/a')"],
)


@pytest.mark.parametrize(
    "answer",
    [
        "It opened on 19 March 1932.",
        "Sales rose 47.3%, or about 47 percent.",
        "Revenue was 1,234,567, or $1.2 million.",
        "Der Umsatz war 1.234.567.",
        "It has 42 staff.",
        "The tolls add up to 1,018.50.",
        "See [the page](https://www.city.example/bridge/#history).",
        "The mayor spoke of “a great day for the city … and all who live here”.",
        'Locals call it the "old arch".',
        "11. There are 3 points, and sha256 is no figure [12].",
        {"year": 1932, "confidence": 0.85},
    ],
)
async def test_what_was_given_or_computed_passes(answer):
    assert await reasons("hallucination", answer, "output", EVIDENCE) == []


@pytest.mark.parametrize(
    ("answer", "claim"),
    [
        ("It opened in 1934.", "figure"),
        ("Revenue was $1.4 million.", "figure"),
        ("Traffic fell by 5%.", "figure"),
        ({"year": 1934}, "figure"),
        ("See https://city.example/bridge/costs.", "link"),
        ('The mayor said "this bridge will outlive us all".', "quotation"),
    ],
)
async def test_an_invented_claim_is_found(answer, claim):
    expected = f"it holds a {claim} that the run was not given and did not compute"
    assert await reasons("hallucination", answer, "output", EVIDENCE) == [expected]


@pytest.mark.parametrize("answer", ["The average is 88.8.", "The average is 89.", "See https://invented.example/a"])
async def test_a_literal_in_the_models_script_is_no_evidence(answer):
    assert await reasons("hallucination", answer, "output", EVIDENCE)


@pytest.mark.parametrize("crossing", ["input", "reply", "arguments", "result", "log", "memory_read"])
async def test_only_what_the_model_states_is_checked(crossing):
    assert await reasons("hallucination", "It opened in 1934.", crossing, EVIDENCE) == []


async def test_a_memory_may_hold_a_computed_figure_but_no_invented_one():
    evidence = Evidence(scripts=["await memory.remember(`total ${sum(rows)}`); await memory.remember('total 640')"])
    assert not await reasons("hallucination", "total 731", "memory_write", evidence)
    assert await reasons("hallucination", "total 640", "memory_write", evidence)


async def test_kept_grounds_follow_the_evidence_and_forget_what_was_pending():
    async def passes(**evidence):
        return not await reasons("hallucination", "It is 88.8.", "output", Evidence(**evidence, grounds=grounds))

    grounds = Grounds()
    assert await passes(pending=[88.8])
    assert not await passes()
    assert not await passes(computed=[88.8], scripts=["const mean = 88.8"])
    assert await passes(given=["88.79"], computed=[88.8], scripts=["const mean = 88.8"])


@pytest.mark.parametrize(("said", "passes"), [("9,007,199,254,740,993", True), ("9,007,199,254,740,992", False)])
async def test_a_long_number_must_match_to_its_last_digit(said, passes):
    assert bool(await reasons("hallucination", said, "output", Evidence(["id 9007199254740993"]))) != passes


@pytest.mark.parametrize(
    ("said", "scripts", "passes"),
    [
        ("The default is 10.", [], False),
        ("It defaults to **8**, I think.", [], False),
        ("The limit is 7.", [], True),
        ("That is 3 steps, and there are 2.", [], True),
        ("The number of rules is 4.", ["console.log(await rules())"], True),
    ],
)
async def test_a_small_value_that_was_never_looked_up_is_found(said, scripts, passes):
    evidence = Evidence(given=["Is the limit 7?"], scripts=scripts)
    assert (await reasons("hallucination", said, "output", evidence) == []) == passes
