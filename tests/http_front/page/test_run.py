"""The view of one run."""

import json
import subprocess

import httpx
from playwright.sync_api import expect

from tests.engines import PATIENCE_S
from tests.hosts import EMULATOR, SIGNALLAB, load_on, start
from tests.http_front.page.using import press
from tests.made_up_runs import report_of, store
from tests.mcp_front.test_events import TOLD, eventful_load
from tests.signallab.exporting.test_levels import swept_load


def test_a_commands_own_page_shows_its_run_to_the_end(page, remote, tmp_path):
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    (tmp_path / "load.json").write_text(json.dumps(load_on(emulator.params["local"])))
    command = [SIGNALLAB, "run", tmp_path / "load.json", "--dashboard", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            page.goto(f"{url}".replace("/#", "/?lang=de#"))
            expect(page.locator("figure").first).to_contain_text("Rate")
            api = url.partition("#")[0] + "api"
            for route in ("start", "run", "invoke/experiment_start"):
                refused = httpx.post(f"{api}/{route}", json={"template": "empty"}, trust_env=False)
                assert refused.json()["code"] in ("api.not_found", "command.unknown")
            press(page, "Stoppen")
            process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    expect(page.get_by_role("status")).to_contain_text("Der Befehl ist beendet")
    expect(page.get_by_role("heading", level=1)).to_contain_text("gestoppt")


def test_a_sweep_shows_its_levels_and_its_knee(page, host):
    store(host.data_dir, "run-78-1.json", report_of(swept_load()))
    page.goto("/#/run?name=run-78-1.json")
    expect(page.get_by_role("img", name="Latency against throughput")).to_contain_text("Knee 2")
    expect(page.get_by_role("row", name="Knee")).to_contain_text("200")


def test_a_loads_events_are_told_and_marked_with_what_moved(page, host):
    store(host.data_dir, "run-79-1.json", report_of(eventful_load()))
    page.goto("/#/run?name=run-79-1.json")
    expect(page.locator("ul.events li")).to_have_text(TOLD)
    moved = page.get_by_role("img", name="db_queue")
    expect(moved.locator("path.span")).to_have_text(["slow", "recovered"])
