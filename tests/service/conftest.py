import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.browsing import TIMEOUT_MILLISECONDS, watched_page

expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@pytest.fixture(scope="module")
def browser():
    """Chromium. It lasts for one module, since Playwright's event loop would be in the way of async tests."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("There is no chromium on PATH. On Debian: apt-get install chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@pytest.fixture
def page(browser, service):
    """A page on the module's `service`, which is a `ServedShop`."""
    service.reset()
    with watched_page(browser, service) as page:
        yield page
