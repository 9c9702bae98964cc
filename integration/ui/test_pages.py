"""What the pages show."""

import re

import pytest
from playwright.sync_api import expect

import scenes
from browser import Tab
from cluster import job, until


def test_an_allocation_has_live_logs_files_checks_and_charts(tab: Tab) -> None:
    tab.cluster.run(job("watched", scenes.REQUESTS, task=scenes.service("watched")))
    tab.open(f"/allocations/{scenes.running(tab.cluster, 'watched')['id']}")
    expect(tab.panel("Checks")).to_contain_text("Passing")
    expect(tab.panel("Task main")).to_contain_text("Started")
    expect(tab.page.get_by_role("img", name=re.compile(r"CPU: \d+\sMHz"))).to_be_visible()
    expect(tab.page.get_by_role("img", name=re.compile(r"Memory: [\d.]+\s[KM]iB"))).to_be_visible()

    tab.follow("Logs")
    log = tab.page.get_by_role("log")
    expect(log).to_contain_text("GET /orders/1 ")
    expect(log).to_contain_text(f"GET /orders/{log.inner_text().count('GET') + 1} ")
    tab.page.get_by_label("Search the log").press_sequentially("ORDERS/2 ")
    expect(log).to_have_text("GET /orders/2 200 14ms")

    tab.follow("Files", "alloc/", "logs/", "main.stdout.0")
    tab.says("GET /orders/1 ")


def test_a_failing_job_says_why_and_tells_each_attempt(tab: Tab) -> None:
    tab.open("/jobs/billing@default")
    expect(tab.main.get_by_role("region").first).to_contain_text("config: no such key db_url")
    expect(tab.row("Rescheduled")).to_contain_text("after the last one failed: exit 7")
    expect(tab.row("Restarted")).to_have_count(2)
    expect(tab.panel("Timeline").get_by_role("link", name=re.compile("v0 · .*failed: exit 7"))).to_have_count(2)
    tab.follow("All of its stderr")
    expect(tab.page.get_by_role("log")).to_contain_text("config: no such key db_url")


def test_a_failing_check_shows_from_the_service_to_the_node(tab: Tab) -> None:
    tab.open("/services")
    expect(tab.row("cache")).to_contain_text("0 of 1 healthy")
    tab.follow("cache")
    expect(tab.row("Critical")).to_contain_text("connection refused")
    tab.row("Critical").get_by_role("link", name="cache").click()
    tab.stands("Unhealthy")
    tab.panel("Why").get_by_role("link", name="node-").first.click()
    expect(tab.row("cache")).to_contain_text("Unhealthy")
    expect(tab.panel("Drivers")).to_contain_text("raw_exec")
    tab.page.get_by_label("Search attributes").fill("kernel.name")
    expect(tab.panel("Attributes").get_by_role("definition")).to_have_text(["linux"])


def test_a_parent_and_history_show_how_children_ended(tab: Tab) -> None:
    tab.open("/jobs/resize@default")
    expect(tab.panel("Finished children")).to_contain_text(re.compile(r"of the last (65|76)Failed1Median time\d"))
    tab.follow("All in history")
    tab.page.get_by_label("Outcome").select_option("Failed")
    expect(tab.row("resize/dispatch-")).to_have_text([re.compile("FailedExit 1")])

    tab.follow("Allocations")
    tab.page.get_by_label("Search by job").fill("BILL")
    expect(tab.main.get_by_role("row")).to_contain_text(["Job", "FailedExit 7", "FailedExit 7"])
    tab.follow("Audit trail")
    expect(tab.main.get_by_role("row")).to_have_text([re.compile("Action"), re.compile(r"job\.runbilling")])


def test_the_list_of_jobs_follows_its_filters_and_says_when_it_is_out_of_date(tab: Tab) -> None:
    tab.open("/jobs")
    tab.page.get_by_label("Search jobs").press_sequentially("GRES")
    expect(tab.main.get_by_role("row")).to_have_text([re.compile("Job"), re.compile("postgres")])

    tab.page.context.set_offline(True)
    tab.says("This page is out of date", "postgres")
    tab.page.context.set_offline(False)
    expect(tab.main.get_by_role("alert")).to_have_count(0)

    tab.page.get_by_label("Namespace").select_option("default")
    tab.says("No job matches")
    tab.follow("Show all jobs", "log-shipper")
    expect(tab.page).to_have_url(f"{tab.cluster.url}/ui/jobs/log-shipper@default?namespace=default")


def test_the_overview_puts_what_is_wrong_first(tab: Tab) -> None:
    with tab.cluster.frozen("history-1"):
        tab.open("")
        wrong = tab.main.get_by_role("region").first
        expect(wrong).to_contain_text("DownHistory")
    for text in ["Downnode-4", "Failedbilling", "Child failedresize", "Unhealthycache", "Unplacedsearch"]:
        expect(wrong).to_contain_text(text)
    expect(wrong).not_to_contain_text("postgres")
    expect(tab.panel("Capacity")).to_contain_text("of 12 GiB")
    expect(tab.panel("Capacity")).to_contain_text(re.compile(r"Hz in use.*[1-9][\d.]*\s[MG]iB in use"))
    expect(tab.panel("Jobs in the queue")).to_contain_text("Waiting for room1")
    expect(tab.panel("Unplaced demand")).to_contain_text("the largest node has 4096 MiB")
    expect(tab.panel("Drover's services")).to_contain_text("Schedulers1 connected")

    # It holds half of its node's memory.
    tile = tab.panel("Fleet").get_by_title(re.compile("^postgres")).last
    share = tile.evaluate("it => it.getBoundingClientRect().width / it.parentNode.getBoundingClientRect().width")
    assert share == pytest.approx(0.5, abs=0.01)


def test_every_page_fits_a_narrow_dark_screen(tab: Tab) -> None:
    too_wide = """[...document.querySelectorAll("html, .panel, .scroll")]
        .filter(it => it.scrollWidth > it.clientWidth).map(it => it.innerText)"""
    tab.page.set_viewport_size({"width": 375, "height": 700})
    tab.page.emulate_media(color_scheme="dark")
    for name, address in scenes.pages(tab.cluster).items():
        tab.open(address)
        tab.until_loaded()
        expect(tab.main.locator(".failed"), name).to_have_count(0)
        assert tab.page.evaluate(too_wide) == [], name
    body = tab.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(19, 21, 22)")
    tab.press("Switch between light and dark")
    expect(body).to_have_css("background-color", "rgb(246, 246, 244)")


def test_collected_work_is_shown_from_history(tab: Tab) -> None:
    """Last, since it also collects the failures that the others look at."""
    tab.cluster.cli("job", "run", "-wait", "-", text=job("once", "true", head=scenes.BATCH))

    def is_collected() -> bool:
        tab.cluster.cli("system", "gc")
        return "once" not in tab.cluster.cli("job", "status")

    until("its collection", is_collected)
    tab.open("/jobs/once@default")
    tab.says("The cluster has collected this job")
    tab.row("Succeeded").get_by_role("link").click()
    tab.says("The cluster has collected this allocation", "Terminated")
