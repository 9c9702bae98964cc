#!/usr/bin/env python3
"""Fills a cluster with simulated nodes and jobs, and prints how long each page takes to show its data."""

import argparse
import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

from browser import Tab, chromium
from cluster import BINARY, Cluster, start, until

CALLERS = 32
ROUNDS = 5
WIDE_COUNT = 1000
# One job in this many fits no node, so that the pages have trouble to explain.
MISFIT_EVERY = 1000
# In seconds.
FILLING_PATIENCE = 600
# By the browser's clock, from the change of address until a frame has nothing left to load. A simulated node
# never says what it uses, so that chart is not waited for.
OPEN = """async (address) => {
    const began = performance.now();
    history.pushState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
    const awaited = ".loading:not([aria-label^='In use'] *)";
    while (document.querySelector(awaited)) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""


def submit(connection: HTTPConnection, name: str, count: int, memory: int) -> None:
    resources = {"CPU": 200, "MemoryMB": memory}
    task = {"Name": "main", "Driver": "raw_exec", "Config": {"command": "/bin/true"}, "Resources": resources}
    job = {"ID": name, "Type": "batch", "TaskGroups": [{"Name": "app", "Count": count, "Tasks": [task]}]}

    def is_taken() -> bool:
        connection.request("PUT", "/v1/jobs", json.dumps({"Job": job}).encode())
        answer = connection.getresponse()
        text = answer.read()
        # A starved machine answers late, and to send the same job again changes nothing.
        assert answer.status in (200, 429, 503), text
        return answer.status == 200

    until(f"{name} to be taken", is_taken, FILLING_PATIENCE)


def fill(cluster: Cluster, jobs: int) -> None:
    def submit_share(caller: int) -> None:
        connection = HTTPConnection(urlsplit(cluster.url).netloc)
        if caller == 0:
            submit(connection, "wide", WIDE_COUNT, 64)
        for number in range(caller + 1, jobs, CALLERS):
            submit(connection, f"job-{number}", 1, 256 if number % MISFIT_EVERY else 100_000)

    with ThreadPoolExecutor(CALLERS) as callers:
        list(callers.map(submit_share, range(CALLERS)))


def measure(tab: Tab, addresses: list[str]) -> None:
    for address in addresses:
        times = []
        for _ in range(ROUNDS):
            # A page that asks for nothing, so that no answer is kept from the round before.
            tab.open("/run")
            times.append(tab.page.evaluate(OPEN, f"/ui{address}"))
            assert tab.main.locator(".failed").all_inner_texts() == []
        print(f"/ui{address}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms", flush=True)


def wait_for(tab: Tab, text: str) -> None:
    def is_shown() -> bool:
        time.sleep(1)
        return text in tab.main.inner_text()

    tab.open("")
    until(text, is_shown, FILLING_PATIENCE)
    tab.open("/run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=100_000)
    size = parser.parse_args()
    with chromium() as browser, start("--nodes=0") as cluster:
        tab = Tab(browser, cluster)
        with subprocess.Popen([BINARY, "simulate", "nodes", f"--count={size.nodes}"], env=cluster.environment) as fleet:
            try:
                wait_for(tab, f"{size.nodes:,} ready nodes")
                fill(cluster, size.jobs)
                wait_for(tab, "To be planned\n0")
                allocation = cluster.json("job", "allocs", "job-1")[0]
                lists = ["", "/jobs", "/jobs?q=999", f"/jobs?skip={size.jobs - 50}", "/nodes"]
                things = ["/jobs/job-1", "/jobs/wide", f"/nodes/{allocation['node_id']}"]
                measure(tab, [*lists, *things, f"/allocations/{allocation['id']}"])
            finally:
                fleet.terminate()


if __name__ == "__main__":
    main()
