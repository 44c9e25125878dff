"""Whatever asyncio and its libraries do works in a script, once and under load."""

import pytest

LIBRARIES = """
import asyncio
import contextvars

import anyio
import httpx

who = contextvars.ContextVar("who")

async def setup(user):
    who.set(user.number)
    user.task = asyncio.current_task()

async def journey(user):
    assert who.get() == user.number and asyncio.current_task() is user.task
    try:
        async with asyncio.timeout(0.01):
            await user.sleep(99)
        raise AssertionError
    except TimeoutError:
        assert not user.task.cancelling()
    with anyio.move_on_after(0.01) as scope:
        await anyio.sleep(99)
    assert scope.cancelled_caught
    async with anyio.create_task_group() as group:
        group.start_soon(anyio.sleep, 99)
        await user.http.get("/echo/in-group", name="ours")
        group.cancel_scope.cancel()
    async with asyncio.TaskGroup() as tasks:
        first = tasks.create_task(user.http.get("/echo/task", name="ours"))
    both = await asyncio.gather(*(user.http.get("/echo/two", name="ours") for _ in "ab"))
    assert [each.status_code for each in (first.result(), *both)] == [200] * 3

    async def part(seconds):
        async with asyncio.timeout(9):
            await asyncio.sleep(seconds)
            return (await user.http.get("/echo/part", name="ours")).status_code, who.get()

    results = await user.gather(part(0.01), part(0), asyncio.to_thread(int, "7"), limit=2)
    assert results == [(200, user.number), (200, user.number), 7]
    async with httpx.AsyncClient(verify=False) as client:
        with user.timed("theirs"):
            (await client.get(user.params["base"] + "/echo/httpx")).raise_for_status()
"""


@pytest.mark.parametrize("is_load", [False, True])
def test_libraries_that_need_a_task(lab, shop, script, is_load):
    path, params = script(LIBRARIES), {"base": shop.url}
    if is_load:
        result = lab.load(path, users=3, count=6, params=params)
        steps = {each.step: (each.sent, each.failed) for each in result.loads["load"].steps}
        assert steps == {"ours": (36, 0), "theirs": (6, 0)}, result.loads["load"].failures
    else:
        result = lab.run(path, params=params)
    assert result.passed, result.error
    assert len(shop.seen) == 7 * (6 if is_load else 1)


def test_our_own_awaits_make_no_task(lab, shop, script):
    path = script("""
        import asyncio

        made = []

        def count(loop, work, **more):
            made.append(work)
            return asyncio.Task(work, **more)

        async def journey(user):
            await user.http.get("/echo/connect")
            asyncio.get_running_loop().set_task_factory(count)
            for _ in range(50):
                await user.http.get("/echo/a")
                await user.sleep(0)
            user.record("tasks", len(made))
    """)
    load = lab.load(path, users=1, count=1, params={"base": shop.url}).loads["load"]
    assert load.sent == 51
    assert load.metrics["tasks"].max < 5  # The worker's own link starts one now and then.


def test_a_timed_call_fails_and_times_out_as_a_request_does(lab, script, closed_port):
    path = script(f"""
        import asyncio

        async def journey(user):
            with user.timed("call", timeout=0.05):
                await asyncio.sleep(0)
                if user.pass_number == 2:
                    await asyncio.sleep(99)
                if user.pass_number == 3:
                    await asyncio.open_connection("127.0.0.1", {closed_port})
                assert user.pass_number != 4
    """)
    load = lab.load(path, users=1, count=4).loads["load"]
    assert load.statuses == {"ok": 1, "timeout": 1, "refused": 1, "failed": 1}
    assert (load.sent, load.failed, load.journeys.failed) == (4, 3, 3)
    assert {each.status for each in load.failures} == {"timeout", "shop.py:9", "shop.py:10"}
