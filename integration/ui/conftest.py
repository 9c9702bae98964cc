"""Each module has a `cluster` of its own, and each test a new tab on it."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser

from browser import Tab, chromium
from cluster import Cluster


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as running:
        yield running


@pytest.fixture
def tab(browser: Browser, cluster: Cluster) -> Iterator[Tab]:
    tab = Tab(browser, cluster)
    yield tab
    tab.page.context.close()
    assert tab.faults == []
