#!/usr/bin/env python3
"""Saves a picture of every page of an empty, a busy and a broken cluster, in light, in dark and on a narrow screen."""

import argparse
from pathlib import Path

import scenes
from browser import Tab, chromium
from cluster import start, until

# In milliseconds: time for a chart to have a few points.
SETTLING = 2500


def photograph(tab: Tab, directory: Path, scene: str) -> None:
    for name, address in scenes.pages(tab.cluster).items():
        tab.open(address)
        tab.until_loaded()
        tab.page.wait_for_timeout(SETTLING)
        for look, width in [("light", 1280), ("dark", 1280), ("narrow", 375)]:
            tab.page.set_viewport_size({"width": width, "height": 800})
            tab.page.emulate_media(color_scheme="dark" if look == "dark" else "light")
            tab.page.screenshot(path=directory / f"{scene}-{name}-{look}.png", full_page=True)
    assert tab.faults == []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    with chromium() as browser:
        with start("--nodes=0") as cluster:
            photograph(Tab(browser, cluster), directory, "empty")
        with start("--nodes=4", "--replicas=3") as cluster:
            scenes.make_busy(cluster)
            photograph(Tab(browser, cluster), directory, "busy")
            scenes.make_trouble(cluster)
            cluster.submit(scenes.web("2.0.0", scenes.CANARY_UPDATE))
            with cluster.frozen("node-4", "history-1"):
                until("the node to be given up", lambda: "down" in cluster.cli("node", "status"))
                photograph(Tab(browser, cluster), directory, "broken")


if __name__ == "__main__":
    main()
