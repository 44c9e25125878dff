"""Changing a load while it runs."""

from playwright.sync_api import expect

from signallab.commands.runs import RunGet
from tests.engines import eventually
from tests.hosts import EMULATOR, load_on, start
from tests.http_front.page.using import check_view, german, press


def test_a_load_is_steered_to_its_end_and_its_report_deleted(phone, host, remote):
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    job = start(remote, "experiment_start", document=load_on(emulator.params["local"]))
    phone.goto(f"/#/run?job={job.id}")
    rate, seconds = (phone.get_by_label(german(f"page.new_{name}")) for name in ("rate", "seconds"))
    rate.fill("2,5")
    seconds.fill("0,1")  # The load is past that already, which only the engine knows.
    press(phone, german("page.apply"))
    expect(seconds).to_be_focused()
    expect(phone.locator(".refusal")).to_contain_text(german("page.new_seconds"))
    check_view(phone, "steering")
    seconds.fill("180")
    seconds.press("Enter")
    expect(phone.get_by_text(german("page.steered", length="3:00"))).to_be_visible()
    expect(rate).to_have_value("")
    changes = eventually(lambda: remote.call(RunGet(job.id)).events)
    assert [(each.metric, each.value) for each in changes if each.kind == "steered"] == [
        ("rate", 2.5),
        ("seconds", 180),
    ]

    press(phone, german("page.stop"))
    expect(phone.get_by_role("heading", level=1)).to_contain_text(german("outcome.stopped"))
    report = host.data_dir / "runs" / remote.call(RunGet(job.id)).name
    assert report.exists()
    press(phone, german("page.delete"))
    expect(phone.get_by_role("searchbox")).to_be_visible()
    assert not report.exists()
