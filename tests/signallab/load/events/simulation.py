"""Made-up loads, request by request, with the noise of real ones and with planted trouble.

Latencies are log-normal with a Pareto tail, or have two modes as behind a cache. Their level
wanders, and the whole target stalls now and then. Counts are Poisson, or follow from the users.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np

from signallab.commands.snapshots import Row, Silence
from signallab.documents.load_shapes import Users
from signallab.documents.loads import Load
from signallab.load.events.finder import Observed
from signallab.load.events.tracks import Tracks
from signallab.load.histogram import Histogram

#: Time moves on in slots of this length.
SLOT_S = 0.05


@dataclass
class Planted:
    """`size` is a factor, or for errors the share that fails. A leak begins at `from_s`."""

    kind: str
    from_s: float
    to_s: float
    size: float = 1
    step: str | None = None


@dataclass
class Scene:
    profile: dict
    #: The usual latency of each step.
    steps: dict
    planted: list = field(default_factory=list)
    warmup_ms: int = 0
    #: Latency at the load's peak, as a multiple of that without load.
    crowding: float = 1
    think_s: float = 0
    error_share: float = 0
    is_noisy: bool = True


def constant(rate, seconds):
    return {"shape": "poisson", "rate": rate, "duration_ms": seconds * 1000}


def staged(is_closed, *stages):
    shape = "users" if is_closed else "stages"
    return {"shape": shape, "stages": [{"to": to, "duration_ms": s * 1000} for s, to in stages]}


def wander(chance, times, deviation):
    """A factor that moves about 1, and remembers where it was for 2 to 20 s."""
    memory = np.exp(-1 / chance.uniform(2, 20))
    values = [chance.normal(0, deviation)]
    for kick in chance.normal(0, deviation * np.sqrt(1 - memory**2), int(times[-1]) + 1):
        values.append(memory * values[-1] + kick)
    return np.exp(np.interp(times, np.arange(len(values)), values))


def scatter(chance):
    """Gives a function that draws factors whose median is about 1."""
    width, tail, is_cached = (
        chance.uniform(0.1, 0.7),
        chance.uniform(0, 0.02),
        chance.random() < 0.15,
    )
    missing = chance.uniform(0.05, 0.3) * is_cached

    def draw(count):
        factors = chance.lognormal(0, width, count)
        factors *= np.where(chance.random(count) < tail, 3 + 5 * chance.pareto(1.5, count), 1)
        return factors * np.where(chance.random(count) < missing, 8, 1)

    return draw


def levels_of(profile, times):
    stretches = profile.levels() if isinstance(profile, Users) else profile.stretches()
    ends = np.cumsum([0, *(each.ms / 1000 for each in stretches)])
    at = np.repeat(ends, 2)[1:-1]
    return np.interp(times, at, [level for each in stretches for level in each[:2]])


def observe(scene, chance):
    load = msgspec.convert({"profile": scene.profile, "warmup_ms": scene.warmup_ms}, Load)
    seconds = load.profile.length_ms / 1000
    times = np.arange(0, seconds, SLOT_S)
    levels = levels_of(load.profile, times)
    busy = 1 - 1 / scene.crowding
    # As in a queue with one server, latency rises ever more steeply with the load.
    common = 1 / (1 - busy * levels / levels.max())
    stalls = [(each.from_s, each.to_s) for each in scene.planted if each.kind == "silent"]
    if scene.is_noisy:
        common *= wander(chance, times, chance.uniform(0.03, 0.15))
        common *= 1 + chance.uniform(0, 4) * np.exp(-times / 0.5)  # Caches are cold.
        for at in chance.uniform(0, seconds, chance.poisson(seconds / 25)):
            stalls.append((at, at + chance.uniform(0.03, 0.35)))
    medians = {
        step: ms / 1000 * common * _slowed(scene, step, times) for step, ms in scene.steps.items()
    }
    if load.profile.is_closed:
        rates = np.ceil(levels) / (sum(medians.values()) + scene.think_s)
        for began, ended in stalls:
            # Each user sends once more, and then waits.
            inside = (times >= began) & (times < ended)
            sent = np.cumsum(rates * inside) * SLOT_S * len(medians)
            rates[inside & (sent > 2 * levels)] = 0
    else:
        rates = levels
    tracks, answers, sendings = Tracks(), [], []
    for step, median in medians.items():
        slots = np.repeat(np.arange(times.size), chance.poisson(rates * SLOT_S))
        due = np.sort(times[slots] + chance.uniform(0, SLOT_S, slots.size))
        ended = due + median[slots] * scatter(chance)(due.size)
        for began, until in stalls:
            ended[(ended >= began) & (ended < until)] += (
                until - ended[(ended >= began) & (ended < until)]
            )
        share = np.full(due.size, float(scene.error_share))
        for each in scene.planted:
            if each.kind == "errors" and each.step in (None, step):
                share[(due >= each.from_s) & (due < each.to_s)] = each.size
        _add_rows(tracks, step, due, ended, chance.random(due.size) < share, scene.warmup_ms / 1000)
        answers.append(ended)
        sendings.append(due)
    return Observed(
        load=load,
        tracks=tracks,
        end_s=seconds,
        silences=_silences(np.concatenate(sendings), np.concatenate(answers)),
        memory_mb=_memory(scene, chance, levels[:: round(1 / SLOT_S)]),
    )


def _slowed(scene, step, times):
    factor = np.ones(times.size)
    for each in scene.planted:
        if each.kind == "slow" and each.step in (None, step):
            factor[(times >= each.from_s) & (times < each.to_s)] *= each.size
        elif each.kind == "drift" and each.step in (None, step):
            factor *= np.interp(times, (each.from_s, each.to_s), (1, each.size))
    return factor


def _memory(scene, chance, levels):
    """A heap that fills at first, grows with the load, and is collected in a sawtooth."""
    times = np.arange(levels.size) + 0.5
    factor = 1 - chance.uniform(0, 0.3) * np.exp(-times / 1.5) + 0.5 * levels / levels.max()
    factor *= 1 + chance.uniform(0, 0.03) * (times / chance.uniform(2, 6) % 1)
    for each in scene.planted:
        if each.kind == "leak":
            factor *= np.interp(times, (each.from_s, each.to_s), (1, each.size))
    return chance.uniform(40, 800) * factor * chance.normal(1, 0.003, times.size)


def _add_rows(tracks, step, due, ended, failed, warmup_s):
    edges = np.searchsorted(due, np.arange(int(due.max(initial=0)) + 2))
    for second, (first, end) in enumerate(pairwise(edges)):
        latency = Histogram()
        latency.record(1000 * (ended - due)[first:end][due[first:end] >= warmup_s])
        sent, bad = int(end - first), int(failed[first:end].sum())
        tracks.add(Row(second=second, step=step, sent=sent, failed=bad, latency=latency.packed()))


def _silences(due, ended):
    """As a shard notes them: no answer, while at least three requests have been sent."""
    due, ended = np.sort(due), np.sort(ended)
    found = []
    for at in np.flatnonzero(np.diff(ended) > 0.25):
        waiting = due[(due > ended[at]) & (due < ended[at + 1])]
        if waiting.size >= 3:
            found.append(Silence(float(waiting[0]), float(ended[at + 1] - waiting[0])))
    return found


def ordinary_scene(chance, *, is_steady=None):
    """An open or closed load of one to four steps, in one of the usual shapes."""
    seconds, is_closed = int(chance.integers(20, 120)), chance.random() < 0.35
    count = chance.choice((1, 1, 2, 4))
    steps = {
        f"step{n}": float(np.exp(chance.uniform(np.log(2), np.log(150)))) for n in range(count)
    }
    peak = float(np.exp(chance.uniform(np.log(4), np.log(300))))
    scene = Scene({}, steps, warmup_ms=int(chance.choice((0, 0, 3000))))
    scene.error_share = chance.choice((0, 0, 0.002, 0.02))
    if is_closed:
        users = int(chance.integers(4, 60))
        scene.think_s, peak = max(users / peak - sum(steps.values()) / 1000, 0), users
    third = seconds // 3
    shapes = (
        staged(is_closed, (0, peak), (seconds, peak)),
        staged(is_closed, (0, peak / 3), (seconds, peak)),
        staged(is_closed, (third, peak), (third, peak), (third, 0)),
        staged(is_closed, *((s, peak * n / 4) for n in (1, 2, 3, 4) for s in (0, seconds // 4))),
        staged(is_closed, *((s, peak * n) for n in (0.25, 1, 0.25) for s in (0, third))),
    )
    is_steady = chance.random() < 0.4 if is_steady is None else is_steady
    scene.profile = shapes[0 if is_steady else chance.integers(1, len(shapes))]
    scene.crowding = 1 if is_steady else chance.choice((1, 2, 5))
    return scene


def troubled_scene(chance):
    """An ordinary scene with one slow spell, outage or leak."""
    kind = chance.choice(("slow", "slow", "slow", "errors", "errors", "silent", "drift", "leak"))
    scene = ordinary_scene(chance, is_steady=True if kind in ("drift", "leak") else None)
    profile = msgspec.convert({"profile": scene.profile}, Load).profile
    seconds, step = profile.length_ms / 1000, chance.choice([None, *scene.steps])
    if kind in ("drift", "leak"):
        midway = kind == "leak" and chance.random() < 0.5
        start = chance.uniform(0.25, 0.5) * seconds if midway else scene.warmup_ms / 1000
        size = chance.uniform(3, 6) if kind == "drift" else chance.uniform(1.6, 3)
        scene.planted = [Planted(kind, start, seconds, size, step)]
        return scene
    length = chance.uniform(3, max(seconds / 6, 4))
    start = chance.uniform(0.25 * seconds, 0.8 * seconds - length)
    size = (
        np.exp(chance.uniform(np.log(5), np.log(30)))
        if kind == "slow"
        else chance.choice((0.6, 1, 1))
    )
    scene.planted = [Planted(kind, start, start + length, size, None if kind == "silent" else step)]
    return scene


def is_found(planted, events):
    """Whether an event of its kind has both of its times within a second, and its step."""
    kind, is_memory = planted.kind.replace("leak", "drift"), planted.kind == "leak"
    return any(
        abs(each.from_s - planted.from_s) <= 1 and abs(each.to_s - planted.to_s) <= 1
        for each in events
        if each.kind == kind and (each.metric == "memory_mb") == is_memory
        if is_memory or planted.step in (None, each.step)
    )
