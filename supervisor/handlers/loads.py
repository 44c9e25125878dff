"""Loads: start the shards together, merge what they report, and judge it.

numpy is imported when a load begins, so that the engine's start does not wait for it.
"""

import asyncio
import math
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from signallab.commands.loads import (
    LoadEnd,
    LoadPlan,
    LoadProgress,
    LoadRun,
    ShardsRun,
    ShardsStart,
    SubscribersRun,
    SubscribersSettle,
)
from signallab.commands.snapshots import Snapshot
from signallab.documents.load_shapes import Capacity, Constant, Sweep
from signallab.documents.loads import MAX_CONCURRENCY
from signallab.errors import LabError
from signallab.load.reshaping import peak_of
from signallab.load.shares import shared_out, with_shards
from signallab.problems import Problem, problem
from signallab.results.events import Event
from signallab.results.loads import LoadResult
from signallab.runtime.tasks import Tasks
from supervisor.engine import CommandCall, handles
from supervisor.exits import exits_of
from supervisor.jobs import RunningJob
from supervisor.steering import Steering

if TYPE_CHECKING:
    from signallab.load.measurement import Measurement

#: The time from telling the shards to start until the first request, so that all have heard.
LEAD_S = 0.03
#: The longest pause between two trials of a capacity search, or two levels of a sweep.
DRAIN_S = 1


@handles(LoadRun)
async def run_load(command: LoadRun, call: CommandCall) -> LoadEnd:
    """Run one load, or a capacity search or a sweep as a series of them."""
    plan = command.plan
    if isinstance(plan.load.profile, Capacity):
        return await _search(plan, plan.load.profile, call)
    if plan.load.sweep:
        return await _sweep(plan, plan.load.sweep, call)
    return await _measure(plan, call, is_alone=True)


async def _sweep(plan: LoadPlan, sweep: Sweep, call: CommandCall) -> LoadEnd:
    """Run the load at each level."""
    from signallab.load.sweep import Sweeper

    sweeper, counter = Sweeper(plan.load, sweep), plan.first_counter
    for position, load in enumerate(sweeper.loads()):
        if position:
            await _let_the_target_drain(load.length_ms)
        level = replace(plan, load=load, first_counter=counter)
        end = await _measure(level, call, sweeper.with_levels)
        sweeper.record(end)
        counter += end.load.planned
    return sweeper.end()


async def _let_the_target_drain(loaded_ms: int) -> None:
    await asyncio.sleep(min(DRAIN_S, loaded_ms / 3000))


async def _search(plan: LoadPlan, shape: Capacity, call: CommandCall) -> LoadEnd:
    """Run a trial at each rate that the search asks for, and report the decisive one."""
    from signallab.load.capacity import CapacityFinder
    from signallab.load.verdict import OF_OVERLOAD

    search = CapacityFinder(shape)

    def with_trials(result: LoadResult) -> LoadResult:
        return replace(result, capacity=search.result())

    ends: list[LoadEnd] = []
    while rate := search.next_rate():
        if ends:
            await _let_the_target_drain(shape.trial_ms)
        load = replace(plan.load, profile=Constant(rate, shape.trial_ms))
        trial = replace(plan, load=load, first_counter=1 + sum(each.load.planned for each in ends))
        end = await _measure(trial, call, with_trials)
        ends.append(end)
        if end.error and end.error.code not in OF_OVERLOAD:
            return replace(end, load=with_trials(end.load))
        search.record(rate, end.load)
        call.emit(LoadProgress(with_trials(end.load).without_lists()))
    found = search.result()
    end, beyond = (ends[number] for number in search.decisive())
    warnings = [each for each in end.warnings if not each.code.startswith("load.limited_by")]
    if found.limited_by in ("generator", "concurrency"):
        # Give the failed trial's advice, with enough concurrency for the highest rate.
        warnings = beyond.warnings
        mean_ms = (beyond.load.journeys or beyond.load).mean_ms or 0
        needed = min(math.ceil(shape.max_rate * mean_ms / 1000), MAX_CONCURRENCY)
        for advice in (each.params for each in warnings if "needed" in each.params):
            advice["needed"] = max(advice["needed"], needed)
    elif found.limited_by == "target" and beyond is not end:
        warnings += [each for each in beyond.warnings if each.code.startswith("load.target_")]
    if found.capacity_rps and not search.is_confirmed():
        warnings = [*warnings, problem("load.unconfirmed")]
    error = None if found.capacity_rps else end.error or problem("load.no_capacity")
    return LoadEnd(with_trials(end.load), warnings, error)


async def _measure(
    plan: LoadPlan,
    call: CommandCall,
    complete: Callable[[LoadResult], LoadResult] = lambda same: same,
    *,
    is_alone: bool = False,
) -> LoadEnd:
    """Run the shards of one load, which `is_alone` unless it is a trial or a sweep's level.

    `complete` adds the earlier trials or levels to each result.
    """
    from signallab.load.measurement import Measurement
    from supervisor.scraping import Scraper
    from supervisor.watching import ProcessWatch

    masker = call.caller.masker if call.caller else None
    plan = replace(
        plan, flows=masker.flows if masker else [], exits=await exits_of(call.engine.jobs)
    )
    run = call.engine.runs.running.get(call.caller.id) if call.caller else None
    outputs = run.outputs if run else None
    plan = shared_out(outputs.tapped(plan) if outputs else plan, _cores() - 1)
    watch = ProcessWatch(plan.load.watch_pid) if plan.load.watch_pid else None

    def so_far() -> LoadResult:
        result = measurement.result()
        if watch:
            watch.add_to(result)
        return complete(result)

    def take(event: Event) -> None:
        if isinstance(event, Snapshot):
            if masker:
                masker.learn(event.credentials)
            measurement.take(event)
            if outputs:
                outputs.take(plan.node.id, event)

    workers: list[RunningJob[None]] = []
    subscribers = None
    if plan.load.subscribe:
        plan = replace(plan, token=secrets.token_hex(6))
        subscribers = _start_subscribers(plan, call)
    scraper = Scraper(plan, call) if plan.load.scrape else None
    try:
        if subscribers:
            await subscribers.ready()
        for module, numbers in _placement(plan):
            worker = call.engine.jobs.start(
                ShardsRun(plan, numbers),
                worker=module,
                kind="load",
                label=plan.target,
                parent=call.caller,
                on_event=take,
            )
            workers.append(worker)
        for worker in workers:
            told = (await worker.ready()).params
        plan = with_shards(plan, told["shards"])
        measurement = Measurement(plan)
        measurement.chronicle.memory_mb = watch.memory_mb if watch else None
        if scraper:
            measurement.chronicle.metrics = scraper.metrics
            await scraper.ready()
        lead_s = told.get("lead_s", LEAD_S)
        start = ShardsStart(time.time() + lead_s)
        measurement.started_ms = round(start.at * 1000)
        if run:
            measurement.start_s = (measurement.started_ms - run.job.info.started_ms) / 1000
            steering = Steering(plan, measurement, workers, lead_s) if is_alone else None
            measurement.chronicle.services = run.services
            run.begin_load(plan.node.id, so_far, steering)
        if outputs:
            outputs.begin_load(plan.node.id, start.at, None if is_alone else peak_of(plan.load))
        async with Tasks() as tasks:
            for worker in workers:
                tasks.start("start shards", _tell(worker, start))
            tasks.start("progress", _report(measurement, start.at, call, complete))
            if watch:
                tasks.start("watch", watch.follow(start.at))
            if scraper:
                tasks.start("scrape", scraper.follow(start))
            try:
                failure = await _follow(workers, measurement, plan.report_s, tasks)
            finally:  # A run that is stopped takes its last numbers from `so_far`.
                measurement.chronicle.look_again()
        if watch:
            await watch.read()
        if subscribers:
            lost = await _settle(subscribers, workers, measurement)
            failure = failure or lost
    finally:
        for worker in workers:
            worker.stop()
        if subscribers:
            subscribers.stop()
        if scraper:
            scraper.job.stop()
    for worker in workers:
        await worker.ended.wait()
    if run:
        await run.ask_services()
    end = measurement.end(failure)
    if scraper:
        end.warnings += scraper.metrics.warnings()
    if watch:
        watch.add_to(end.load)
        end.warnings += watch.warnings()
    return end


def _start_subscribers(plan: LoadPlan, call: CommandCall) -> RunningJob[None]:
    """MQTT subscribers have a process of their own, so that publishing cannot delay them."""
    return call.engine.jobs.start(
        SubscribersRun(plan),
        worker="workers.protocols.mqtt.subscribers",
        kind="subscribers",
        label=plan.target,
        parent=call.caller,
    )


async def _settle(
    subscribers: RunningJob[None], shards: list[RunningJob[None]], measurement: "Measurement"
) -> Problem | None:
    """End the shards, and give the measurement its `delivery`, or say why there is none."""
    for shard in shards:
        shard.stop()
    for shard in shards:
        await shard.ended.wait()
    with suppress(LabError):
        if not subscribers.is_ending:
            settling = SubscribersSettle(measurement.published())
            measurement.delivery = await subscribers.link.call(settling)
            return None
    return problem("mqtt.subscribers_lost", job_id=subscribers.id)


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none.
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _placement(plan: LoadPlan) -> list[tuple[str, list[int]]]:
    """Each worker's module, and the shards whose snapshots it yields."""
    if plan.load.cluster:
        return [("workers.cluster.job", [])]
    return [("workers.load.job", [number]) for number in range(plan.shards)]


async def _tell(worker: RunningJob[None], start: ShardsStart) -> None:
    with suppress(LabError):  # A worker that is gone is noticed by its end.
        await worker.link.call(start)


async def _report(
    measurement: "Measurement",
    start_at: float,
    call: CommandCall,
    complete: Callable[[LoadResult], LoadResult],
) -> None:
    # Just after each whole second of the load, when its snapshots have come.
    due = time.perf_counter() + start_at - time.time() + 0.05
    while True:
        due = max(due + 1, time.perf_counter())
        await asyncio.sleep(due - time.perf_counter())
        call.emit(LoadProgress(complete(measurement.progress())))


async def _follow(
    workers: list[RunningJob[None]], measurement: "Measurement", every_s: float, tasks: Tasks
) -> Problem | None:
    """Wait until all have finished, one is lost, or a threshold ends the load."""
    running = {tasks.start("worker's end", each.ended.wait()): each for each in workers}
    while running and not measurement.must_abort():
        ended, _ = await asyncio.wait(running, timeout=every_s, return_when="FIRST_COMPLETED")
        for worker in map(running.pop, ended):
            if worker.state == "failed":
                return worker.error
            if worker.state != "finished":
                how = worker.error.params.get("how") if worker.error else None
                return problem("load.shard_lost", job_id=worker.id, detail=how or worker.state)
    return None
