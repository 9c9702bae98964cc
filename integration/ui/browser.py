"""Chromium, and a tab that notes whatever a page must never do."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, ConsoleMessage, Error, Locator, Request, expect, sync_playwright

from cluster import PATIENCE, Cluster, until

# Chromium drops requests whenever an address of the machine changes, which other tests' containers bring about.
DROPPED = "ERR_NETWORK_CHANGED"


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
        self.page.on("console", self.note_message)
        self.page.on("request", lambda it: self.note(f"asked for {it.url}", not it.url.startswith(cluster.url)))
        self.dropped = 0
        self.page.on("requestfailed", self.count_drop)

    def note(self, fault: str, happened: bool) -> None:
        if happened:
            self.faults.append(fault)

    def note_message(self, message: ConsoleMessage) -> None:
        # The browser logs each call that is refused or cut off too, and pages expect those.
        is_call = "/ui/api/" in message.location["url"] or "/v1/" in message.location["url"]
        self.note(message.text, message.type == "error" and not is_call and DROPPED not in message.text)

    def count_drop(self, request: Request) -> None:
        self.dropped += DROPPED in (request.failure or "")

    def load(self, url: str) -> None:
        def is_whole() -> bool:
            before = self.dropped
            try:
                self.page.goto(url)
            except Error as error:
                if DROPPED not in error.message:
                    raise
                return False
            return self.dropped == before

        until(f"{url} to load", is_whole)

    def open(self, address: str) -> None:
        """Within the application if that is loaded, as a link or the browser's Back would."""
        if self.page.url.startswith(self.cluster.url):
            move = "to => { history.pushState(null, '', to); dispatchEvent(new PopStateEvent('popstate')) }"
            self.page.evaluate(move, f"/ui{address}")
        else:
            self.load(f"{self.cluster.url}/ui{address}")

    def until_loaded(self) -> None:
        expect(self.page.get_by_role("heading", level=1)).to_be_visible()
        expect(self.page.locator(".loading")).to_have_count(0)

    def panel(self, name: str) -> Locator:
        return self.page.get_by_role("region", name=name)

    def row(self, text: str) -> Locator:
        return self.main.get_by_role("row").filter(has_text=re.compile(re.escape(text)))

    def follow(self, *links: str) -> None:
        for name in links:
            self.page.get_by_role("link", name=name, exact=True).first.click()

    def press(self, name: str) -> None:
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def confirm(self, verb: str, *warnings: str) -> None:
        """Checks what the dialog says that it will touch, and goes ahead."""
        for warning in warnings:
            expect(self.dialog).to_contain_text(warning)
        self.dialog.get_by_role("button", name=verb, exact=True).click()
        expect(self.dialog).to_have_count(0)

    def stands(self, state: str) -> None:
        """The mark beside the page's title."""
        expect(self.main.locator(".title .mark")).to_have_text(state)

    def says(self, *texts: str) -> None:
        for text in texts:
            expect(self.main).to_contain_text(text)
