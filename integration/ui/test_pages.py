"""What the pages show and do, in a cluster that has a bit of everything."""

import re
from collections.abc import Iterator

import pytest
from playwright.sync_api import expect

import scenes
from browser import Tab
from cluster import QUICK_UPDATE, STAY, Cluster, job, start

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    with start("--nodes=4") as cluster:
        # It is given up while the other tests run.
        cluster.cli("node", "eligibility", "-disable", "node-4")
        with cluster.frozen("node-4"):
            scenes.make_trouble(cluster)
            scenes.make_busy(cluster)
            yield cluster


def test_a_pasted_job_is_planned_run_scaled_and_stopped(tab: Tab) -> None:
    tab.open("/run")
    editor = tab.page.get_by_role("textbox", name="Job file")
    editor.fill(job("pasted", head="typ = 1"))
    tab.press("Plan")
    tab.says("The job is not valid", "job:2")

    editor.fill(job("pasted", count=2))
    tab.press("Plan")
    tab.says("A new job, pasted", "2 to create")
    editor.fill(job("pasted", count=3))
    expect(tab.page.get_by_role("button", name="Run", exact=True)).to_have_count(0)
    editor.press("Control+Enter")
    tab.press("Run")
    tab.says("3 of 3 running")

    tab.press("Scale")
    tab.dialog.get_by_label("Count").fill("1")
    tab.confirm("Scale", "2 to stop")
    tab.says("1 of 1 running", "Scaled down")

    tab.press("Restart")
    tab.confirm("Restart job", "This restarts 1 allocation on node-")
    expect(tab.row("Restarted")).to_have_count(1)

    tab.press("Stop")
    tab.page.keyboard.press("Escape")
    expect(tab.page.get_by_role("button", name="Stop", exact=True)).to_be_focused()
    tab.press("Stop")
    tab.dialog.get_by_label("Also purge").check()
    tab.confirm("Stop job", "This stops 1 allocation on node-")
    expect(tab.row("web")).to_have_count(1)
    assert "pasted" not in tab.cluster.cli("job", "status")


def test_an_allocation_has_live_logs_files_checks_and_charts(tab: Tab) -> None:
    tab.open(scenes.pages(tab.cluster)["allocation"])
    expect(tab.panel("Checks")).to_contain_text("Passing")
    expect(tab.panel("Task main")).to_contain_text("Started")
    expect(tab.page.get_by_role("img", name=re.compile(r"Memory: [\d.]+\s[KM]iB"))).to_be_visible()

    tab.page.get_by_role("link", name="Logs").click()
    log = tab.page.get_by_role("log")
    expect(log).to_contain_text("GET /orders/1 ")
    expect(log).to_contain_text(f"GET /orders/{log.inner_text().count('GET') + 1} ")
    tab.page.get_by_label("Search the log").press_sequentially("ORDERS/2 ")
    expect(log).to_have_text("GET /orders/2 200 14ms")

    for name in ["Files", "alloc/", "logs/", "main.stdout.0"]:
        tab.page.get_by_role("link", name=name, exact=True).click()
    tab.says("GET /orders/1 ")


def test_a_canary_is_promoted_and_then_reverted(tab: Tab) -> None:
    tab.open("/jobs/web@default")
    tab.cluster.submit(scenes.web("2.0.0", scenes.CANARY_UPDATE))
    expect(tab.panel("Rollout of version 2")).to_contain_text("1 of 3 healthy")
    tab.press("Promote")
    tab.confirm("Promote", "version 2 replaces 3 allocations")

    tab.page.get_by_role("link", name="Versions").click()
    expect(tab.panel("Version 2")).to_contain_text("RELEASE: 1.5.0 → 2.0.0")
    tab.panel("Version 1").get_by_role("button", name="Revert to this").click()
    tab.confirm("Revert", "RELEASE: 2.0.0 → 1.5.0")
    tab.says("Version 3")


def test_a_parent_shows_how_its_children_ended(tab: Tab) -> None:
    tab.open("/jobs/resize@default")
    tab.press("Dispatch")
    tab.dialog.get_by_label("seconds").fill("0")
    tab.confirm("Dispatch")
    expect(tab.panel("Finished children")).to_contain_text("Succeeded, of the last 76Failed1")

    tab.open("/history?job=resize&outcome=OUTCOME_FAILED")
    expect(tab.row("resize/dispatch-")).to_have_text([re.compile("FailedExit 1")])
    tab.open("/history/audit?job=resize")
    expect(tab.row("job.dispatch")).to_have_count(7)


def test_a_failing_job_says_why_and_tells_each_attempt(tab: Tab) -> None:
    tab.open("/jobs/billing@default")
    expect(tab.panel("Why")).to_contain_text("config: no such key db_url")
    expect(tab.row("Rescheduled")).to_contain_text("after the last one failed: exit 7")
    expect(tab.row("Restarted")).to_have_count(2)
    expect(tab.panel("Timeline").get_by_role("link", name=re.compile("v0 · .*failed: exit 7"))).to_have_count(2)


def test_a_drain_says_what_it_moves_and_shows_in_the_timeline(tab: Tab) -> None:
    allocation = next(it for it in tab.cluster.json("job", "allocs", "api") if it["reason"] == "running")
    tab.open(f"/nodes/{allocation['node_id']}")
    tab.says("attr.kernel.name", "raw_exec")
    tab.press("Drain")
    tab.dialog.get_by_label("Stop what is left").select_option("At once")
    tab.confirm("Drain node", "api")
    tab.says("Its drain was completed")
    tab.press("Make eligible")
    tab.confirm("Make eligible")
    tab.open("/jobs/api@default")
    expect(tab.row("Drained").first).to_contain_text("ts node is being drained")


def test_what_users_wrote_stays_text(tab: Tab) -> None:
    link = 'link {\n label = "Docs"\n url = "javascript:alert(1)"\n}'
    head = f'meta {{ note = "{MARKUP}" }}\nui {{\n description = "{MARKUP}"\n {link}\n}}\n{QUICK_UPDATE}'
    name = "<b>a?b#c@d%2F"
    tab.cluster.run(job(name, f"echo '{MARKUP}'; {STAY}", head=head))
    tab.open("/jobs")
    tab.main.get_by_role("link", name=name).click()
    tab.says(MARKUP, "Docs: javascript:alert(1)")
    tab.page.reload()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text(name)
    tab.row("Placed").get_by_role("link").click()
    tab.page.get_by_role("link", name="Logs").click()
    expect(tab.page.get_by_role("log")).to_have_text(MARKUP)
    expect(tab.main.locator("img, b")).to_have_count(0)


def test_a_variable_is_hidden_until_asked_for_and_never_overwritten_unseen(tab: Tab) -> None:
    tab.open("/variables")
    tab.press("New variable")
    for label, text in [("Path", "db/main"), ("Key", "password"), ("Value", "swordfish")]:
        tab.dialog.get_by_label(label).fill(text)
    tab.confirm("Save")
    expect(tab.row("password")).not_to_contain_text("swordfish")
    tab.press("Show")
    tab.says("swordfish")

    tab.press("Edit")
    tab.cluster.cli("var", "put", "-force", "db/main", "password=theirs")
    tab.press("Save")
    expect(tab.dialog.get_by_role("alert")).to_be_visible()
    tab.press("Cancel")
    tab.says("theirs")
    tab.press("Delete")
    tab.confirm("Delete variable", "1 item for good: password")


def test_the_keyboard_finds_a_job_and_the_list_follows_its_filters(tab: Tab) -> None:
    tab.open("/jobs")
    tab.page.get_by_label("Search jobs").press_sequentially("GRES")
    expect(tab.main.get_by_role("row")).to_have_text([re.compile("Job"), re.compile("postgres")])
    tab.page.get_by_label("Namespace").select_option("default")
    tab.says("No job matches")

    tab.page.keyboard.press("Control+k")
    tab.page.keyboard.type("shipp")
    expect(tab.dialog.get_by_role("option")).to_contain_text(["log-shipper"])
    tab.page.keyboard.press("Enter")
    expect(tab.page).to_have_url(f"{tab.cluster.url}/ui/jobs/log-shipper@default?namespace=default")


def test_the_overview_puts_what_is_wrong_first(tab: Tab) -> None:
    tab.open("")
    wrong = tab.main.get_by_role("region").first
    for text in ["Downnode-4", "Failedbilling", "Unhealthycache", "Unplacedsearch"]:
        expect(wrong).to_contain_text(text)
    expect(wrong).not_to_contain_text("postgres")
    expect(tab.panel("Unplaced demand")).to_contain_text("the largest node has 4096 MiB")
    expect(tab.panel("Drover's services")).to_contain_text("Schedulers1 connected")

    # It holds half of its node's memory.
    tile = tab.panel("Fleet").get_by_title(re.compile("^postgres")).last
    share = tile.evaluate("it => it.getBoundingClientRect().width / it.parentNode.getBoundingClientRect().width")
    assert share == pytest.approx(0.5, abs=0.01)

    with tab.cluster.frozen("history-1"):
        expect(wrong).to_contain_text("DegradedHistory")


def test_every_page_fits_a_narrow_dark_screen(tab: Tab) -> None:
    tab.page.set_viewport_size({"width": 375, "height": 700})
    tab.page.emulate_media(color_scheme="dark")
    for name, address in scenes.pages(tab.cluster).items():
        tab.open(address)
        tab.until_loaded()
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 375, name
        assert tab.main.get_by_role("alert").all_inner_texts() == [], name
    body = tab.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(19, 21, 22)")
    tab.press("Switch between light and dark")
    expect(body).to_have_css("background-color", "rgb(246, 246, 244)")


def test_a_page_says_when_it_is_out_of_date_and_recovers(tab: Tab) -> None:
    tab.open("/jobs")
    expect(tab.row("postgres")).to_have_count(1)
    tab.page.context.set_offline(True)
    tab.says("This page is out of date", "postgres")
    tab.page.context.set_offline(False)
    expect(tab.main.get_by_role("alert")).to_have_count(0)


def test_collected_work_is_shown_from_history(tab: Tab) -> None:
    tab.cluster.run(job("once", "true", head=scenes.BATCH))
    tab.cluster.cli("system", "gc")
    tab.open("/jobs/once@default")
    tab.says("The cluster has collected this job")
    tab.row("Succeeded").get_by_role("link").click()
    tab.says("The cluster has collected this allocation", "Terminated")
