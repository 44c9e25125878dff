"""How many shards share a load, and how often each reports."""

import math

from msgspec.structs import replace

from signallab.commands.loads import LoadPlan

#: A rate that one process keeps with room to spare, on a slow core and with `vary`.
RATE_PER_PROCESS = 20_000


def shared_out(plan: LoadPlan, cores: int, machines: int = 1) -> LoadPlan:
    """The plan with its number of shards.

    Without `processes`, there are enough for the peak rate and at least one for each machine, but
    no more than cores.
    """
    load = plan.load
    enough = max(load.profile.peak_rate / RATE_PER_PROCESS, machines)
    shards = load.processes or max(1, math.ceil(min(enough, cores)))
    return with_shards(plan, min(shards, load.slots) if plan.has_slots else shards)


def with_shards(plan: LoadPlan, shards: int) -> LoadPlan:
    """The plan for this many shards, with the time between their snapshots."""
    windows_ms = [each.abort_window_ms for each in plan.load.thresholds if each.abort_window_ms]
    # Frequent snapshots lose little if a shard dies. Many shards report less often, so as not to
    # swamp the supervisor.
    report_s = 0.1 if min(windows_ms, default=1000) < 1000 else 0.25
    return replace(plan, shards=shards, report_s=min(1, max(report_s, shards / 200)))
