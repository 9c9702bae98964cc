"""Tokens, regions, and requests that no page of the UI would send."""

import json
import re
import subprocess
from collections.abc import Iterator
from typing import Any

import pytest
from playwright.sync_api import APIResponse, expect

from browser import Tab
from cluster import BINARY, QUICK_UPDATE, Cluster, job, start, until

READER = 'namespace "default" { policy = "read" }\nnode { policy = "read" }'


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    with start("--acl", "--region=west") as cluster:
        cluster.cli("namespace", "apply", "secret")
        cluster.cli("acl", "policy", "apply", "reader", "-", text=READER)
        cluster.run(job("hidden", head=f'namespace = "secret"\n{QUICK_UPDATE}'))
        cluster.run(job("shown"))
        yield cluster


@pytest.fixture(scope="module")
def reader(cluster: Cluster) -> str:
    return str(cluster.json("acl", "token", "create", "-name=Rita", "-policy=reader")["secret"])


def send(tab: Tab, call: str, request: object, token: str, headers: dict[str, str] | None = None) -> APIResponse:
    usual = {"content-type": "application/json", "authorization": f"Bearer {token}"}
    body = request if isinstance(request, bytes) else json.dumps(request).encode()
    return tab.page.request.post(f"{tab.cluster.url}/ui/api/{call}", data=body, headers=usual | (headers or {}))


def sign_in(tab: Tab, token: str) -> None:
    tab.main.get_by_label("Token").fill(token)
    tab.page.keyboard.press("Enter")


def test_a_token_sees_and_does_only_what_it_may(tab: Tab, reader: str) -> None:
    tab.open("/jobs")
    sign_in(tab, "6f1c0e0e-3d0a-4b53-9d4c-0d6a3e0f7a11")
    expect(tab.main.get_by_role("alert")).to_contain_text("Permission denied")
    sign_in(tab, reader)
    expect(tab.main.get_by_role("row")).to_have_text([re.compile("Job"), re.compile("shown")])

    tab.main.get_by_role("link", name="shown").click()
    tab.press("Stop")
    tab.press("Stop job")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("submit-job")
    tab.press("Cancel")
    tab.open("/jobs?namespace=secret")
    tab.says("Your token does not allow this")

    tab.press("Rita")
    tab.confirm("Sign out", "reader")
    tab.says("This cluster needs an ACL token")
    assert reader not in tab.page.evaluate("JSON.stringify(localStorage)")


def test_totals_and_the_map_give_away_no_other_namespace(tab: Tab, reader: str) -> None:
    def seen(token: str) -> tuple[int, list[str]]:
        jobs = send(tab, "OverviewService/SearchJobs", {"namespace": "*"}, token).json()
        [node] = send(tab, "OverviewService/SearchNodes", {}, token).json()["nodes"]
        return jobs["active"], [tenant["jobId"] for tenant in node["tenants"]]

    assert (seen(reader), seen(tab.cluster.token)) == ((1, ["shown"]), (2, ["shown", "hidden"]))
    assert send(tab, "OverviewService/ListSlots", {"namespace": "secret", "jobId": "hidden"}, reader).status == 403


def test_bad_and_cross_site_requests_are_refused_and_change_nothing(tab: Tab) -> None:
    stop: dict[str, Any] = {"jobId": "shown"}
    refusals: list[tuple[str, object, dict[str, str], int]] = [
        ("JobService/StopJob", stop, {"sec-fetch-site": "cross-site"}, 403),
        ("JobService/StopJob", stop, {"origin": "http://localhost:1"}, 403),
        ("JobService/StopJob", stop, {"content-type": "text/plain"}, 400),
        ("JobService/StopJob", stop, {"authorization": ""}, 403),
        ("JobService/StopJob", stop | {"prge": True}, {}, 400),
        ("JobService/StopJob", b'{"jobId": "shown"} and more', {}, 400),
        ("JobService/Halt", stop, {}, 404),
        ("TaskService/Exec", {}, {}, 404),
        ("OverviewService/SearchJobs", {"text": "x" * 257}, {}, 400),
        ("OverviewService/SearchJobs", {"condition": 9}, {}, 400),
    ]
    for call, request, headers, status in refusals:
        assert send(tab, call, request, tab.cluster.token, headers).status == status, (call, request, headers)
    assert send(tab, "JobService/GetJob", stop, tab.cluster.token).json()["job"]["state"] == "JOB_STATE_RUNNING"

    page = tab.page.request.get(tab.cluster.url)
    assert page.url.endswith("/ui") and "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert tab.page.request.get(page.url, headers={"if-none-match": page.headers["etag"]}).status == 304
    assert tab.page.request.get(f"{page.url}/static/..%2Ftypes.d.ts").status == 404


def test_another_region_has_its_own_token_and_pages_its_fleet(tab: Tab) -> None:
    join = [f"--join-region={tab.cluster.url}", f"--join-region-token-file={tab.cluster.data}/acl-token"]
    with start("--acl", "--region=east", "--nodes=0", *join) as east:
        until("the regions to join", lambda: "east" in tab.cluster.cli("region", "list"))
        tab.open("")
        sign_in(tab, tab.cluster.token)
        tab.says("Region west", "Nothing needs attention")
        tab.page.get_by_label("Region").select_option("east")
        sign_in(tab, east.token)
        tab.says("Region east", "None is ready, so no job can be placed", "No nodes yet")

        with subprocess.Popen([BINARY, "simulate", "nodes", "--count=60"], env=east.environment) as fleet:
            try:
                tab.page.get_by_role("link", name="All 60 nodes").click()
                tab.page.get_by_role("link", name="Next").click()
                tab.says("51–60 of 60")
                expect(tab.row("Ready")).to_have_count(10)
            finally:
                fleet.terminate()
