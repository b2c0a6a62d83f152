import pytest

from tests.provider import Provider


@pytest.fixture
def serve(monkeypatch):
    """Starts a provider with these replies and points the environment at it."""
    started = []

    def start(*replies, repeat=False):
        started.append(provider := Provider(replies, repeat))
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        return provider

    yield start
    for provider in started:
        provider.close()


@pytest.fixture(params=["openai:mock-1", "anthropic:mock-1"])
def spec(request):
    """The name of one model of each hosted provider."""
    return request.param
