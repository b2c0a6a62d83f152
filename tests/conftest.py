"""Settings for every test, and the modules that hold the shared fixtures."""

import os

import pytest

pytest_plugins = ["tests.databases", "tests.sample_project", "tests.applications.deployments"]

SETTINGS = ("AXON_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "VERTEX_", "BEDROCK_", "OTEL_")


def pytest_runtest_setup(item):
    """Skips the tests that are marked `real_model`, unless AXON_TEST_MODELS is set."""
    if item.get_closest_marker("real_model") and not os.environ.get("AXON_TEST_MODELS"):
        pytest.skip("it downloads a real model; set AXON_TEST_MODELS=1")


@pytest.fixture(autouse=True, scope="session")
def no_outside_settings():
    """Clears the shell's settings, so that no test reaches a real provider, cluster or collector."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(SETTINGS) and not name.startswith("AXON_TEST_"):
                patch.delenv(name)
        yield


@pytest.fixture(autouse=True, scope="session")
def no_outside_logins(tmp_path_factory):
    """Moves the user's configuration folder, so that no test reads or writes a real login."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield
