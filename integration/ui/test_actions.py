"""What an operator can change, and what each change says first."""

import re

from playwright.sync_api import Route, expect

import scenes
from browser import Tab
from cluster import QUICK_UPDATE, job


def test_a_pasted_job_is_planned_run_scaled_restarted_and_purged(tab: Tab) -> None:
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
    expect(tab.panel("Rollout")).to_have_count(0)

    tab.press("Scale")
    tab.dialog.get_by_label("Count").fill("1")
    tab.confirm("Scale", "2 to stop")
    tab.says("1 of 1 running", "Scaled down")
    expect(tab.panel("Rollout")).to_have_count(0)

    tab.press("Restart")
    tab.confirm("Restart job", "This restarts 1 allocation on node-")
    expect(tab.row("Restarted")).to_have_count(1)

    tab.says("1 of 1 running")
    tab.press("Stop")
    tab.dialog.get_by_label("Also purge").check()
    tab.confirm("Stop job", "This stops 1 allocation on node-")
    expect(tab.row("web")).to_have_count(1)
    expect(tab.row("pasted")).to_have_count(0)


def test_the_keyboard_alone_finds_stops_and_starts_a_job(tab: Tab) -> None:
    keyboard = tab.page.keyboard

    def reach(name: str, key: str = "Tab") -> None:
        button = tab.page.get_by_role("button", name=name, exact=True)
        expect(button).to_be_visible()
        for _ in range(20):
            if button.evaluate("it => it === document.activeElement"):
                return
            keyboard.press(key)
        raise AssertionError(f"{key} does not reach {name}")

    tab.cluster.run(job("typed"))
    tab.open("")
    keyboard.press("/")
    keyboard.type("TYPE")
    expect(tab.dialog.get_by_role("option")).to_contain_text(["typed"])
    keyboard.press("Enter")

    reach("Stop")
    for way_out in ["Escape", "Enter"]:
        keyboard.press("Enter")
        expect(tab.dialog).to_contain_text("This stops 1 allocation")
        keyboard.press(way_out)
        expect(tab.main.get_by_role("button", name="Stop", exact=True)).to_be_focused()
    tab.stands("Running")

    keyboard.press("Enter")
    reach("Stop job")
    keyboard.press("Enter")
    tab.stands("Stopped")
    reach("Start", "Shift+Tab")
    keyboard.press("Enter")
    expect(tab.dialog).to_contain_text("1 to create")
    reach("Start job")
    keyboard.press("Enter")
    tab.says("Version 2")


def test_a_canary_is_promoted_and_then_reverted(tab: Tab) -> None:
    tab.cluster.run(scenes.web("2.0.0", scenes.CANARY_UPDATE))
    tab.open("/jobs/web@default")
    tab.stands("To promote")
    expect(tab.panel("Rollout of version 2")).to_contain_text("1 of 3 healthy")
    tab.press("Promote")
    tab.confirm("Promote", "version 2 replaces 3 allocations")

    tab.follow("Versions")
    expect(tab.panel("Version 2")).to_contain_text('RELEASE: "1.5.0" → "2.0.0"')
    tab.panel("Version 1").get_by_role("button", name="Revert to this").click()
    tab.confirm("Revert", 'RELEASE: "2.0.0" → "1.5.0"')
    tab.says("Version 3")


def test_an_edited_job_has_its_rollout_paused_resumed_and_failed(tab: Tab) -> None:
    tab.cluster.run(job("edited", memory=70))
    tab.open("/jobs/edited@default")
    tab.follow("Edit")
    editor = tab.page.get_by_role("textbox", name="Job file")
    expect(editor).to_have_value(re.compile('"MemoryMB": 70'))
    editor.fill(editor.input_value().replace('"MemoryMB": 70', '"MemoryMB": 70000'))
    tab.press("Plan")
    tab.says("A new version of edited", "70 → 70000")
    tab.press("Run")

    for verb in ["Pause", "Resume"]:
        tab.press(verb)
        tab.confirm(verb, "the rollout of edited")
    tab.press("Fail")
    tab.confirm("Fail rollout", "Version 1 goes no further")
    tab.stands("Rollout failed")
    tab.cluster.cli("job", "stop", "-detach", "edited")


def test_a_failed_job_is_retried_and_its_allocation_restarted_and_replaced(tab: Tab) -> None:
    mended = tab.cluster.data / "mended"
    script = f"test -e {mended} && exec sleep 3600"
    tab.cluster.submit(job("mended", script, head=scenes.BATCH, group=scenes.NO_RETRY))
    tab.open("/jobs/mended@default")
    tab.stands("Failed")
    mended.touch()
    tab.press("Retry")
    tab.confirm("Retry now", "1 failed allocation")

    tab.open(f"/allocations/{scenes.running(tab.cluster, 'mended')['id']}")
    tab.press("Restart")
    tab.confirm("Restart tasks", "This restarts main on node-")
    expect(tab.row("The task started")).to_have_count(2)
    tab.press("Stop")
    tab.confirm("Stop and replace", "This stops main on node-")
    tab.says("Replaced by")
    tab.cluster.cli("job", "stop", "-detach", "mended")


def test_a_dispatch_whose_answer_is_lost_makes_one_child(tab: Tab) -> None:
    def lose_answer(route: Route) -> None:
        assert route.fetch().ok
        route.abort()

    tab.open("/jobs/resize@default")
    tab.page.route("**/DispatchJob", lose_answer, times=1)
    tab.press("Dispatch")
    tab.dialog.get_by_label("seconds").fill("0")
    tab.confirm("Dispatch")
    assert len(set(re.findall(r"resize/dispatch-[\w-]+", tab.cluster.cli("job", "status", "resize")))) == 7

    tab.open("/jobs/report@default")
    tab.says("Periodic: 0 3 * * * UTC")
    tab.press("Launch now")
    tab.confirm("Launch")
    expect(tab.panel("Finished children")).to_contain_text("report/periodic-")


def test_a_drain_says_what_it_moves_and_shows_its_progress(tab: Tab) -> None:
    tab.open("/nodes?show=ineligible")
    tab.follow("node-5")
    tab.press("Make eligible")
    tab.confirm("Make eligible")
    there = 'constraint {\n attribute = "${node.unique.name}"\n value = "node-5"\n}'
    # A drain waits for batch work, so this holds it open.
    tab.cluster.submit(job("lingers", head=f"{scenes.BATCH}\n{there}"))
    tab.cluster.run(job("pinned", head=f"{QUICK_UPDATE}\n{there}", group='migrate { min_healthy_time = "100ms" }'))
    scenes.running(tab.cluster, "lingers")

    tab.press("Drain")
    tab.dialog.get_by_label("Stop what is left").select_option("Never")
    tab.confirm("Drain node", "lingers", "pinned")
    tab.stands("Draining")
    expect(tab.panel("Drain")).to_contain_text(re.compile(r"No deadline.*1 of 3 have left"))
    tab.press("End drain")
    tab.confirm("End drain")

    scenes.running(tab.cluster, "pinned")
    tab.press("Make ineligible")
    tab.confirm("Make ineligible", "What runs there stays")
    tab.stands("Ineligible")
    tab.follow("pinned")
    expect(tab.row("Drained")).to_contain_text("ts node is being drained")
    tab.says("moved from node-5 by its drain")


def test_a_variable_is_hidden_until_asked_for_and_never_overwritten_unseen(tab: Tab) -> None:
    tab.open("/variables")
    tab.press("New variable")
    for label, text in [("Path", "db/main"), ("Key", "password"), ("Value", "swordfish")]:
        tab.dialog.get_by_label(label).fill(text)
    tab.confirm("Save")
    expect(tab.row("password")).to_contain_text("••••")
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
    expect(tab.main.get_by_role("link")).to_have_text(["nomad/jobs/web"])
