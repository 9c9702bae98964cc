"""One cluster that has a bit of everything, and for each test a new tab on it."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser

import scenes
from browser import Tab, chromium
from cluster import Cluster, start


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with start("--nodes=5") as cluster:
        # One is given up while the first tests run. The other is for a drain that moves no other test's work.
        for spare in ["node-4", "node-5"]:
            cluster.cli("node", "eligibility", "-disable", spare)
        with cluster.frozen("node-4"):
            scenes.make_trouble(cluster)
            scenes.make_busy(cluster)
            yield cluster


@pytest.fixture
def tab(browser: Browser, cluster: Cluster) -> Iterator[Tab]:
    tab = Tab(browser, cluster)
    yield tab
    tab.page.context.close()
    assert tab.faults == []
