import pytest
from playwright.sync_api import expect, sync_playwright

from orchestrator.testing import Harness
from tests.web.rig import FLOWS, Site, chromium


@pytest.fixture
def site():
    with Harness(FLOWS, "tests.web.shown_flows") as harness:
        site = Site(harness)
        yield site
        site.store.close()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield chromium(playwright)
