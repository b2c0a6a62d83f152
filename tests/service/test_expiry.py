from axon.testing import answer
from tests.provider import Provider
from tests.service.serving import Serving, until

FILES = {
    "bank.axon": """
        tool Refund { source: "bank.refund"  risk: destructive  expires: 1s }
        agent Clerk { tools: [Refund] }
        """,
    "src/tools/bank.py": "import pathlib\ndef refund() -> None: pathlib.Path('refunded').touch()",
}
REPLY = answer('let result = "paid"\ntry { await Refund() } catch { result = "denied" }')


def test_the_service_denies_an_expired_question_and_its_run_goes_on(tmp_path):
    with Provider([REPLY], repeat=True) as provider, Serving(tmp_path, FILES, provider.env) as service:
        id = service.submit("Clerk", "Refund it.")
        run = until(lambda: (run := service.get(f"/v1/runs/{id}"))["status"] == "done" and run)
    assert run["output"] == "denied"
    assert not (tmp_path / "refunded").exists()
