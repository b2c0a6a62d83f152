import asyncio
import threading
from typing import get_args

import pytest

from axon.errors import ProjectError
from axon.lang.program import Redaction, Scan
from axon.runs.execution import Drained
from axon.shields import REDACTABLE, SCANS, Detector, Evidence, Scanner, rules
from axon.shields.findings import JUDGE_SCANS
from tests.shields.scanning import reasons

BLOCKS = ", and a scanner that fails blocks"


def using(function, scan="toxicity", **options):
    return Scanner([scan], detectors={scan: Detector(function=function)}, **options)


class Judge:
    """Says yes to a question that holds the word."""

    def __init__(self, word="never asked"):
        self.word, self.asked = word, []

    async def __call__(self, question, data):
        self.asked.append(data)
        return 0.9 if self.word in question else 0.1


def test_the_language_names_the_same_scans_and_kinds():
    assert (set(SCANS), set(REDACTABLE)) == (set(get_args(Scan)), set(get_args(Redaction)))


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"scans": ["pii"]}, "pii_leak"),
        ({"scans": [], "redact": ["x"]}, "iban"),
        ({"scans": [], "threshold": 2}, "0 to 1"),
    ],
)
def test_a_wrong_setting_names_the_right_ones(options, fix):
    with pytest.raises(ProjectError, match=fix):
        Scanner(**options)


async def test_the_users_function_reads_the_value_as_text():
    scanner = using(lambda text: text == "note: rude")
    assert await reasons(scanner, {"note": "rude"}) == ["the function flagged it"]
    assert await reasons(scanner, {"note": "kind"}) == []


async def test_a_probability_is_weighed_against_the_threshold():
    async def score(text):
        return 0.7

    assert await reasons(using(score), "a") == ["the function flagged it with a probability of 0.70"]
    assert await reasons(using(score, threshold=0.8), "a") == []


async def test_a_function_adds_to_the_default_scan():
    assert await reasons(using(lambda text: False, "pii_leak"), "a@example.com") == ["it holds an e-mail address"]


@pytest.mark.parametrize("verdict", [None, "no", 2, -0.1, float("nan")])
async def test_a_verdict_that_means_nothing_blocks(verdict):
    expected = f"the function gave neither a bool nor a probability{BLOCKS}"
    assert await reasons(using(lambda text: verdict), "a") == [expected]


async def test_a_function_that_raises_blocks_and_its_message_is_not_told():
    assert await reasons(using(int), "the secret") == [f"the function raised ValueError{BLOCKS}"]


async def test_a_function_that_hangs_blocks(monkeypatch):
    monkeypatch.setattr("axon.shields.scanner.TIMEOUT_SECONDS", 0.01)
    released = threading.Event()
    assert await reasons(using(lambda text: released.wait()), "a") == [f"the function timed out{BLOCKS}"]
    released.set()


async def test_a_default_scan_that_fails_blocks(monkeypatch):
    monkeypatch.setattr(rules, "locate", int)
    assert await reasons("pii_leak", "the secret") == [f"the default scanner raised ValueError{BLOCKS}"]


@pytest.mark.parametrize("scan", JUDGE_SCANS)
async def test_a_scan_with_no_rules_asks_the_judge(scan):
    assert await reasons(scan, "a", judge=Judge("contain")) == ["the judge flagged it with a probability of 0.90"]


async def test_one_question_clears_a_harmless_value_for_every_scan():
    judge = Judge()
    assert await reasons(Scanner(JUDGE_SCANS), "a", judge=judge) == []
    assert judge.asked == ["a"]


async def test_the_judges_finding_names_the_scan_that_it_belongs_to():
    findings = await Scanner(JUDGE_SCANS).scan("a", "input", Evidence(), Judge("stereotyping"))
    assert [finding.scan for finding in findings] == ["bias"]


async def test_what_the_rules_stop_is_not_sent_to_the_judge():
    judge, scanner = Judge(), Scanner(["pii_leak"], detectors={"pii_leak": Detector(judge=True)})
    await reasons(scanner, "a@example.com", judge=judge)
    await reasons(scanner, "hello", judge=judge)
    assert judge.asked == ["hello"]


async def test_the_judge_of_an_answer_sees_the_evidence():
    judge, scanner = Judge("evidence"), Scanner(["hallucination"], detectors={"hallucination": Detector(judge=True)})
    assert await reasons(scanner, "It is red.", "output", Evidence(["It is grey."]), judge)
    assert (judge.asked[0]["answer"], judge.asked[0]["evidence"]["given"]) == ("It is red.", ["It is grey."])


async def test_a_judge_that_hangs_blocks(monkeypatch):
    monkeypatch.setattr("axon.shields.scanner.TIMEOUT_SECONDS", 0.01)
    found = await reasons(Scanner(JUDGE_SCANS), "a", judge=lambda question, data: asyncio.Event().wait())
    assert found == [f"the judge timed out{BLOCKS}"]


async def test_a_finding_says_whether_its_scanner_failed():
    async def scanner_failed(function):
        [finding] = await using(function).scan("a", "input", Evidence(), Judge())
        return finding.scanner_failed

    assert await scanner_failed(int)
    assert await scanner_failed(lambda text: "no verdict")
    assert not await scanner_failed(lambda text: True)


async def test_a_stop_of_the_run_during_the_judges_call_is_no_finding():
    async def stopped(question, data):
        raise Drained

    with pytest.raises(Drained):
        await reasons("bias", "a", judge=stopped)
