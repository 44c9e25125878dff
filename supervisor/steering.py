"""Changes a load while its shards run.

A change is only a new profile: the old one up to a moment just ahead, and the new level from
there. So `planned` stays the profile's integral, and a report that holds the profile repeats it.
"""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import to_builtins
from msgspec.structs import replace

from signallab.commands.loads import LoadPlan
from signallab.commands.steering import LoadSteer, ShardsSteer, Steered
from signallab.documents.files import parse_json
from signallab.documents.load_shapes import MAX_STAGES, Profile
from signallab.documents.loads import Load
from signallab.errors import LabError
from signallab.experiments.experiment import MAX_TIMEOUT
from signallab.load.reshaping import level_at, pace_of, with_length, with_level
from signallab.results.load_events import LoadEvent
from supervisor.jobs import RunningJob

if TYPE_CHECKING:
    from signallab.load.measurement import Measurement

#: A change begins at least this far ahead, so that even a busy shard hears of it in time.
_LEAST_LEAD_S = 0.1


@dataclass
class Steering:
    """What it takes to change one load."""

    #: The measurement's own plan, so that a profile put into it shows in the results.
    plan: LoadPlan
    measurement: "Measurement"
    workers: list[RunningJob[None]]
    #: How long its workers need to tell their shards.
    lead_s: float
    #: Each change builds on the one before.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def change(self, asked: LoadSteer) -> Steered:
        """Tell the shards, or raise and leave the load as it was. The caller holds `turn`."""
        if self.plan.is_replay:
            raise LabError("replay.fixed")
        load = self.plan.load
        ahead = time.time() + max(self.lead_s, _LEAST_LEAD_S)
        at_ms = max(math.ceil(ahead * 1000) - (self.measurement.started_ms or 0), 0)
        changed = self._changed(asked, at_ms) if at_ms < load.profile.length_ms else None
        if not (changed and await self._tell(changed.profile)):
            raise LabError("steer.no_load", job_id=asked.job_id)
        at_s = round(self.measurement.start_s + at_ms / 1000, 3)
        level = round(level_at(load, at_ms), 3)
        changes = [
            LoadEvent(
                kind="steered", from_s=at_s, to_s=at_s, metric=metric, before=before, value=value
            )
            for metric, before, value in (
                ("rate", level, asked.rate),
                ("users", math.ceil(level), asked.users),
                ("seconds", load.length_ms / 1000, asked.seconds),
            )
            if value is not None
        ]
        self.measurement.changes += changes
        load.profile = changed.profile
        seconds = load.length_ms / 1000
        return Steered(
            job_id=asked.job_id, node=self.plan.node.id, seconds=seconds, changes=changes
        )

    def _changed(self, asked: LoadSteer, at_ms: int) -> Load:
        """The load as it would be. It must be one that could have been started."""
        load = self.plan.load
        if asked.seconds is not None:
            least_ms = max(at_ms, load.warmup_ms) + 1
            most_s = math.floor(MAX_TIMEOUT - self.measurement.start_s)
            if not least_ms <= asked.seconds * 1000 <= most_s * 1000:
                raise LabError("steer.length", field="seconds", min=least_ms / 1000, max=most_s)
            load = replace(load, profile=with_length(load, round(asked.seconds * 1000)))
        # Datagrams that await no reply have no users, however the load was written.
        paces = [pace_of(load)] if self.plan.has_slots or not load.profile.is_closed else []
        for pace, level in (("rate", asked.rate), ("users", asked.users)):
            if level is not None and pace not in paces:
                raise LabError("steer.other_pace", field=pace, names=[*paces, "seconds"])
            if level is not None:
                load = replace(load, profile=with_level(load, level, at_ms))
        if len(getattr(load.profile, "stages", ())) > MAX_STAGES:
            raise LabError("steer.too_often", max=MAX_STAGES)
        if problems := [*load.profile.faults(), *load.faults()]:
            raise LabError(problems)
        return load

    async def _tell(self, profile: Profile) -> bool:
        """Whether any shard still runs."""

        async def tell(worker: RunningJob[None]) -> bool:
            with suppress(LabError):  # A worker that is gone is noticed by its end.
                return await worker.link.call(ShardsSteer(profile))
            return False

        return any(await asyncio.gather(*map(tell, self.workers)))


def with_profile(document: Any, node_id: str, profile: Profile) -> Any:
    """A copy of a valid document, in which this node's load has that profile."""
    nodes = [
        node | {"load": _parsed(node["load"]) | {"profile": to_builtins(profile)}}
        if str(node["id"]).strip() == node_id
        else node
        for node in map(_parsed, _parsed(document["nodes"]))
    ]
    return document | {"nodes": nodes}


def _parsed(value: Any) -> Any:
    """A document may have any object or list as JSON text."""
    return parse_json(value, "document") if isinstance(value, str) else value
