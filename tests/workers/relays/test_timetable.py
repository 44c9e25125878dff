import asyncio
import sys
from time import perf_counter

import pytest
import uvloop

from tests.engines import PATIENCE_S
from workers.alarm import KernelAlarm, LoopAlarm
from workers.relays import timetable


@pytest.mark.parametrize("alarm", [LoopAlarm, KernelAlarm][: 1 + (sys.platform == "linux")])
def test_items_leave_in_order_never_early_and_then_the_alarm_rests(monkeypatch, alarm):
    rings = []
    monkeypatch.setattr(
        timetable, "Alarm", lambda ring, shortest_s: alarm(lambda: rings.append(ring()), shortest_s)
    )

    async def release_all():
        released = asyncio.Queue()
        table = timetable.Timetable(lambda due: released.put_nowait((due, perf_counter())))
        dues = [perf_counter() + ms / 1000 for ms in (30, 0.1, -1, 7.5, 7.6, 2)]
        for due in dues:
            table.add(due, due)
        for due in sorted(dues):
            item, at = await asyncio.wait_for(released.get(), PATIENCE_S)
            assert item == due <= at
        rings.clear()
        await asyncio.sleep(0.01)
        assert not rings
        table.add(perf_counter() + 60, "left")
        assert table.close() == ["left"]

    uvloop.run(release_all())
