"""Changing a load while it runs."""

from playwright.sync_api import expect

from signallab.commands.runs import RunGet
from tests.engines import eventually
from tests.hosts import EMULATOR, load_on, start
from tests.http_front.page.using import press


def test_a_load_is_steered_to_its_end_and_its_report_deleted(page, host, remote):
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    job = start(remote, "experiment_start", document=load_on(emulator.params["local"]))
    page.goto(f"/#/run?job={job.id}")
    page.get_by_label("rate", exact=True).fill("80")
    press(page, "Apply")
    eventually(lambda: remote.call(RunGet(job.id)).loads["http"].planned > 50 * 120)
    press(page, "Stop")
    expect(page.get_by_role("heading", level=1)).to_contain_text("stopped")
    report = host.data_dir / "runs" / remote.call(RunGet(job.id)).name
    assert report.exists()
    press(page, "Delete")
    expect(page.get_by_label("Search")).to_be_visible()
    assert not report.exists()
