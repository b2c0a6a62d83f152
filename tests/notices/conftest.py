import pytest

from tests.notices.receiving import Receiving


@pytest.fixture
def receiver(sample, monkeypatch):
    """A running receiver, which the sample project's `[notify]` names."""
    with Receiving() as receiver:
        sample.write("axon.toml", receiver.settings)
        for name, value in receiver.env.items():
            monkeypatch.setenv(name, value)
        yield receiver
