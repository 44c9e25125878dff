import asyncio

from tests.workers.load.targets import OK, flat_out, http, http_server, outcome, threshold

BUSY = b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"


def four_workers(*, refuses=False):
    workers = asyncio.Semaphore(4)

    async def answer(_, __, writer):
        if refuses and workers.locked():
            await asyncio.sleep(0.05)
            writer.write(BUSY)
            return
        async with workers:
            await asyncio.sleep(0.05)
        writer.write(OK)

    return http_server(answer)


def test_the_knee_of_a_server_with_four_workers_is_four(engine):
    with four_workers() as server:
        load = flat_out(600, sweep={"users": [1, 2, 4, 8, 16]}, vary=True)
        step = outcome(engine, http(server.url + "{{counter}}", load))
    sweep = step.load.sweep
    assert (step.state, step.message_key, sweep.knee) == ("passed", "step.knee", 4)
    assert [row.level for row in sweep.levels] == [1, 2, 4, 8, 16]
    assert (sweep.shown_level, step.load.sent) == (4, sweep.levels[2].sent)
    assert sweep.levels[4].p50_ms > 3 * sweep.levels[2].p50_ms
    assert len(set(server.requests)) == sum(row.sent for row in sweep.levels)


def test_refusals_are_no_throughput_and_any_level_can_fail_the_step(engine):
    limit = [threshold("error_rate", "lt", 10)]
    with four_workers(refuses=True) as server:
        load = flat_out(500, sweep={"users": [2, 4, 16]}, thresholds=limit)
        step = outcome(engine, http(server.url, load))
    sweep = step.load.sweep
    assert sweep.levels[2].rps > 3 * sweep.levels[1].rps
    assert (sweep.knee, [row.held for row in sweep.levels]) == (4, [True, True, False])
    assert (step.error.code, step.error.detail, sweep.shown_level) == (
        "load.threshold",
        "users 16",
        16,
    )


def test_a_target_that_is_down_ends_the_sweep(engine, closed_port):
    load = flat_out(100, sweep={"rate": [50, 100, 200]})
    step = outcome(engine, http(f"http://127.0.0.1:{closed_port}/", load))
    assert (step.state, len(step.load.sweep.levels)) == ("failed", 1)
    assert (step.load.sweep.knee, step.load.sweep.no_knee) == (None, "cut_short")
