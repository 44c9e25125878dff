"""A load of 24 hours, from made-up snapshots: its report, its page and its tool results."""

import base64

import msgspec
import numpy as np
import pytest

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import PackedTally, Row, Snapshot
from signallab.documents.load_shapes import Constant
from signallab.documents.loads import Load
from signallab.exporting.page import page_html
from signallab.load.histogram import Histogram
from signallab.load.measurement import Measurement
from signallab.protocols.udp.nodes import Udp
from signallab.results.services import Downtime, EmulatorCounts, EmulatorRecord, Phase, RelayRecord
from signallab.wording import wording
from tests.made_up_runs import STARTED_MS, latencies, report_of, store
from tests.mcp_front.wire import BUDGET, lab_wire
from workers.relays.phases import MAX_PHASES, TCP_COUNTS

DAY_S = 86_400
RATE = 50


def day_long_load():
    """Every second goes through the merging that a real load's does. One hour is slow."""
    usual, slow, whole = Histogram(), Histogram(), Histogram()
    usual.record(latencies(1, 10, seconds=1, rate=RATE)[0])
    slow.record(latencies(2, 300, seconds=1, rate=RATE)[0])
    whole.record(np.geomspace(0.01, 60_000, DAY_S * RATE))  # As many buckets as there can be.
    kinds, total = (usual.packed(), slow.packed()), whole.packed()
    load = Load(Constant(RATE, DAY_S * 1000))
    measurement = Measurement(
        LoadPlan(node=Udp(id="load", target="", text=""), load=load, seed=1, target="api")
    )
    measurement.started_ms = STARTED_MS
    measurement.take(
        Snapshot(
            shard=0,
            elapsed_s=DAY_S,
            sending_s=DAY_S,
            cpu_s=100,
            own=PackedTally(histograms={"lag": total}),
            steps={
                "load": PackedTally(
                    dict.fromkeys(("sent", "answered", "finished"), whole.count),
                    {"200": whole.count},
                    {"ok": total, "corrected": total},
                )
            },
            rows=[
                Row(second=second, sent=RATE, answered=RATE, latency=kinds[second // 3600 == 13])
                for second in range(DAY_S)
            ],
        )
    )
    return measurement.result()


def day_long_report():
    counts, length = dict.fromkeys(TCP_COUNTS, 123_456), DAY_S * 1000 // MAX_PHASES
    phases = [
        Phase(("clean", "wifi", "4g")[n % 3], n * length, (n + 1) * length, counts)
        for n in range(MAX_PHASES)
    ]
    outages = [
        Downtime(STARTED_MS + n * 3_600_000, STARTED_MS + n * 3_600_000 + 5000) for n in range(24)
    ]
    return report_of(
        day_long_load(),
        impairments=[
            RelayRecord(
                node="link",
                listen="",
                target="",
                opened_ms=STARTED_MS,
                counts=counts,
                phases=phases,
            )
        ],
        emulators=[EmulatorRecord("api", "API", "http", "", EmulatorCounts(0, 0, 0), outages)],
    )


@pytest.fixture(scope="module")
def report():
    return day_long_report()


def test_its_report_is_small_and_loses_no_request(report):
    load = report.loads["load"]
    assert sum(row.sent for row in load.seconds) == DAY_S * RATE
    assert len(msgspec.json.encode(load)) < 100_000
    assert len(msgspec.json.encode(report)) < 500_000


def test_its_page_is_small_and_counts_in_hours(report):
    for runs in (1, 2):
        html = page_html([("day.json", report)] * runs, wording())
        assert len(html.encode()) < runs * 300_000
        assert "Time since the load began (h)" in html


def test_its_tool_results_fit_and_keep_the_verdict(report, tmp_path):
    store(tmp_path, "day.json", report)
    store(tmp_path, "next.json", msgspec.structs.replace(report, started_ms=report.ended_ms))
    with lab_wire(tmp_path) as lab:
        run = lab.call("get_run", name="day", chart=True)
        compared = lab.call("compare_runs", a="day", b="next")
    assert len(run.text) <= BUDGET and len(msgspec.json.encode(dict(run))) <= BUDGET
    assert (run["outcome"], run["steps"][0]["load"]["sent"]) == ("passed", DAY_S * RATE)
    assert len(base64.b64decode(run.content[1]["data"])) < 200_000
    assert compared["verdict"] == "unchanged" and compared.text.startswith("Unchanged")
    assert compared["warnings"][0]["message"] in compared.text
