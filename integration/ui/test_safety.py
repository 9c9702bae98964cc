"""What users wrote, and pages of other sites, in a cluster that has no tokens."""

import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from browser import Tab
from cluster import QUICK_UPDATE, STAY, job, until

MARKUP = "<img src=x onerror=alert(1)>"


def test_what_users_wrote_stays_text(tab: Tab) -> None:
    link = 'link {\n label = "Docs"\n url = "javascript:alert(1)"\n}'
    head = f'meta {{ note = "{MARKUP}" }}\nui {{\n description = "{MARKUP}"\n {link}\n}}\n{QUICK_UPDATE}'
    name = "<b>a?b#c@d%2F"
    tab.cluster.run(job(name, f"echo '{MARKUP}'; {STAY}", head=head))
    tab.open("/jobs")
    tab.follow(name)
    tab.says(MARKUP, "Docs: javascript:alert(1)")
    tab.load(tab.page.url)
    expect(tab.page.get_by_role("heading", level=1)).to_have_text(name)
    tab.follow("Definition")
    tab.says(f'"note": "{MARKUP}"')
    tab.follow("Status", "Logs")
    expect(tab.page.get_by_role("log")).to_have_text(MARKUP)
    expect(tab.main.locator("img, b")).to_have_count(0)


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()


@pytest.fixture
def other_site() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as server:
        threading.Thread(target=server.serve_forever).start()
        # To a browser, this name and the cluster's 127.0.0.1 are different sites.
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


def test_a_page_of_another_site_changes_nothing_and_frames_nothing(tab: Tab, other_site: str) -> None:
    bridged = [f"{tab.cluster.url}/ui/api/NamespaceService/PutNamespace", json.dumps({"name": "planted"})]
    direct = [f"{tab.cluster.url}/v1/namespace", json.dumps({"Name": "planted"})]
    # With CORS the browser asks the gateway's leave first. Without, it asks nothing and calls the body plain text.
    post = """([mode, url, body]) => fetch(url, {
        method: "POST", mode, body, headers: { "content-type": "application/json" }
    }).then(() => true, () => false)"""

    def is_answered(mode: str, request: list[str]) -> bool:
        return bool(tab.page.evaluate(post, [mode, *request]))

    tab.load(other_site)
    assert not is_answered("cors", bridged)
    until("the bridge to answer", lambda: is_answered("no-cors", bridged))
    until("Nomad's API to answer", lambda: is_answered("no-cors", direct))
    assert "planted" not in tab.cluster.cli("namespace", "list")

    def is_framing_refused() -> bool:
        frame = """src => new Promise(onload => document.body.append(
            Object.assign(document.createElement("iframe"), { src, onload })))"""
        tab.page.evaluate(frame, f"{tab.cluster.url}/ui")
        return any("frame-ancestors" in fault for fault in tab.faults)

    until("the browser to refuse the frame", is_framing_refused)

    # The same request works from the UI, so it was refused for where it came from.
    tab.open("")
    tab.faults.clear()
    until("the UI's own page to be answered", lambda: is_answered("cors", bridged))
    assert "planted" in tab.cluster.cli("namespace", "list")
