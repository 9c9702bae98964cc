"""Chromium, and a tab that notes whatever a page must never do."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Locator, expect, sync_playwright

from cluster import PATIENCE, Cluster


@contextmanager
def chromium() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Tab:
    def __init__(self, browser: Browser, cluster: Cluster) -> None:
        self.cluster = cluster
        self.page = browser.new_context(viewport={"width": 1280, "height": 800}).new_page()
        self.page.set_default_timeout(PATIENCE * 1000)
        self.main, self.dialog = self.page.get_by_role("main"), self.page.get_by_role("dialog")
        self.faults: list[str] = []
        self.page.on("pageerror", lambda error: self.faults.append(f"{error}\n{error.stack}"))
        # The browser logs each refusal by the API too, and pages expect those.
        self.page.on("console", lambda it: self.note(it.text, it.type == "error" and "/api/" not in it.location["url"]))
        self.page.on("request", lambda it: self.note(f"asked for {it.url}", not it.url.startswith(cluster.url)))

    def note(self, fault: str, happened: bool) -> None:
        if happened:
            self.faults.append(fault)

    def open(self, address: str) -> None:
        """Within the application if that is loaded, as a link or the browser's Back would."""
        if self.page.url.startswith(self.cluster.url):
            move = "to => { history.pushState(null, '', to); dispatchEvent(new PopStateEvent('popstate')) }"
            self.page.evaluate(move, f"/ui{address}")
        else:
            self.page.goto(f"{self.cluster.url}/ui{address}")

    def until_loaded(self) -> None:
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()
        expect(self.page.locator(".loading")).to_have_count(0)

    def panel(self, name: str) -> Locator:
        return self.page.get_by_role("region", name=name)

    def row(self, text: str) -> Locator:
        return self.main.get_by_role("row").filter(has_text=text)

    def press(self, name: str) -> None:
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def confirm(self, verb: str, *warnings: str) -> None:
        """Checks what the dialog says that it will touch, and goes ahead."""
        for warning in warnings:
            expect(self.dialog).to_contain_text(warning)
        self.dialog.get_by_role("button", name=verb, exact=True).click()
        expect(self.dialog).to_have_count(0)

    def says(self, *texts: str) -> None:
        for text in texts:
            expect(self.main).to_contain_text(text)
