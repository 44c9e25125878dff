"""A shard's users: it makes them, wakes them when something is due, and times them out."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from time import perf_counter
from typing import Any

from signallab.documents.load_shapes import Users
from signallab.documents.loads import DEFAULT_CONCURRENCY, GRACE_S
from signallab.load.verdict import MAX_LOST_PERCENT
from signallab.protocols.ws.nodes import WsConnect
from signallab.runtime.clock import after_next_poll
from signallab.runtime.tasks import Tasks
from workers.engine.answers import Answer
from workers.engine.context import ShardContext
from workers.engine.endpoints import CONNECTING_S, Endpoint
from workers.engine.resources import affordable, descriptors_left
from workers.load.program import LoadCompiler
from workers.load.recorder import Recorder
from workers.load.sender import TURN_S, Sender
from workers.load.users import LoadUser

#: How often requests are checked for time-outs.
_SWEEP_S = 0.02
#: With `concurrency: "auto"`, a request that has waited this long for a slot gets a new one.
_GROW_AFTER_S = 0.002
#: Before the start, each user connects to at most this many places.
_MOST_EARLY_ENDPOINTS = 8
#: This many unanswered requests make a silence. Fewer may be stragglers.
_SILENT_REQUESTS = 3
#: A request counts as hung after this long, or twice the slowest ok latency if that is longer.
_HUNG_S = 0.25
#: After the last answer, the load listens for extra ones this long: twice the slowest latency,
#: within these bounds.
_SHORTEST_LINGER_S, _LONGEST_LINGER_S = 0.02, 0.25


class UserPool(Sender):
    """Sends a shard's requests through users, each of whom awaits one answer at a time.

    `fail` ends the shard with an error that a user has met.
    """

    def __init__(
        self,
        context: ShardContext,
        recorder: Recorder,
        compiler: LoadCompiler,
        fail: Callable[[Exception], None],
    ) -> None:
        super().__init__(context, recorder, list(compiler.drivers.values()))
        self._fail = fail
        self._load = context.plan.load
        self._first_drivers = compiler.first_drivers()
        self._turn = compiler.program(self.pacer)
        self._teardown = compiler.ending
        self._waits = compiler.waits
        #: The step and the send time of each request that was abandoned at the end.
        self._given_up: list[tuple[str, float]] = []
        #: The users of a plain load are only slots, and share one scope.
        self._scope = context.scope() if context.is_plain_load else None
        self._users: list[LoadUser] = []
        self._idle = self._turn.idle
        self._most = self.context.share_of(self._load.slots)
        self._sweep_s = min([_SWEEP_S, *(driver.timeout_s / 4 for driver in self.drivers)])
        self._next_sweep = 0.0
        self._counted_second = -1
        self._silent_from: float | None = None
        self._is_dismissed = self._has_run_out = False
        #: The time that all users together have been at work, up to the latest tick.
        self._users_s = self._ticked = 0.0
        self._at_work_then = 0

    async def open(self) -> None:
        profile = self._load.profile
        if self._load.concurrency == "auto" and not profile.is_closed:
            self._most = min(self._most, descriptors_left())
            wanted = min(self.context.share_of(DEFAULT_CONCURRENCY), self._most)
        else:
            self._most = wanted = affordable(self._most, self.recorder)
        if isinstance(profile, Users):
            wanted = min(self.context.share_of(_users_at(profile, 0)), self._most)
        elif not (profile.is_closed or profile.is_random):
            wanted = min(wanted, max(self.context.share_of(profile.planned), 1))
        for _ in range(wanted):
            self._add_user()
        early = {each.endpoint: each for each in self._first_drivers if each.connects_early()}
        # The first requests of all users must not need more descriptors than there are.
        room = max(min(descriptors_left() // (wanted or 1), _MOST_EARLY_ENDPOINTS), 1)
        for endpoint, driver in list(early.items())[:room]:
            if endpoint:
                await self._connect_all(endpoint, driver.timeout_s)
                await endpoint.settle()

    def begin(self, start: float) -> None:
        super().begin(start)
        self._ticked, self.recorder.users_end = start, self.pacer.end
        queue, slots = self.pacer.queue, len(self._users)
        if queue and slots >= 4:
            # The first few requests meet an idle target, so they give its unloaded latency. At
            # least three are needed for a steady median.
            first = queue.dues[: min(max(slots // 4, 3), 9, len(queue.dues) - 1)]
            self.recorder.unloaded_until_s = first[-1] - start + 1e-6 if first else 0

    def steer(self) -> None:
        super().steer()
        self.recorder.users_end, self._has_run_out = self.pacer.end, False
        wanted, made = self.context.share_of(self._load.slots), len(self._users)
        if self._load.profile.is_closed and wanted > self._most:
            self._most = made + affordable(wanted - made, self.recorder)

    def tick(self, now: float) -> float:
        recorder = self.recorder
        self._users_s += recorder.users_time_s(self._ticked, now) * self._at_work_then
        if now >= self._next_sweep:
            self._next_sweep = now + self._sweep_s
            after_next_poll(self._sweep, now)
            self._count_users(now)
        self.context.sleepers.wake(now)
        due = self._start_due(now)
        self._ticked, self._at_work_then = now, self._at_work()
        if due == math.inf:
            recorder.users_end = min(recorder.users_end, now)
            if self._is_over(now):
                return math.inf
        if due <= now and not self._idle:
            # Every user is busy. Each takes the next due request itself as soon as it is free.
            self.starved = self.pacer.queue is not None
            due = now + (_GROW_AFTER_S if self._can_grow() else TURN_S)
        elif due == math.inf:
            due = now + 0.001
        return min(due, self._next_sweep, self.context.sleepers.wake(now))

    def in_flight(self) -> Iterable[tuple[str, float]]:
        waiting = self._owed_an_answer(user for user in self._with_strands() if user.began)
        sent = [(user.operation.node_id, user.began) for user in waiting if user.operation]
        return sent + self._given_up

    def take_stock(self, now: float) -> None:
        recorder = self.recorder
        hung_before = now - max(_HUNG_S, 2 * self._slowest_ok_s())
        most_lost_s = recorder.users_time_s(recorder.start, now) * MAX_LOST_PERCENT / 100
        worked = stuck = never_started = 0
        all_lost_s = 0.0
        for user in self._users:
            lost_s = self._lost_s(user, hung_before, now)
            all_lost_s += lost_s
            if user.setups and not user.scope.pass_number:
                never_started += 1
            elif lost_s > most_lost_s:
                stuck += 1
            elif user.acted_at or user.scope.pass_number:
                worked += 1
        counts = recorder.tally.counts
        counts["users_worked"], counts["users_stuck"] = worked, stuck
        counts["users_never_started"] = never_started
        counts["users_ms"], counts["lost_ms"] = int(self._users_s * 1000), int(all_lost_s * 1000)

    async def drain(self) -> None:
        """Listen a little longer, since surplus answers only show once requests have stopped."""
        if any(driver.may_get_extras for driver in self.drivers):
            linger_s = max(2 * self._slowest_ok_s(), _SHORTEST_LINGER_S)
            await asyncio.sleep(min(linger_s, _LONGEST_LINGER_S))

    async def tear_down(self, ended: float) -> None:
        if self._teardown:
            self.pacer.stop(ended)
            self._dismiss()
            waits = self._waits | {each.node.id for each in self.drivers if not each.is_action}
            await self._teardown.finish(self._users, self._idle, waits)
            self._given_up = [(step, ended - age_s) for step, age_s in self._teardown.given_up]
        if self.context.goodbyes:
            self._given_up = list(self.in_flight())
            for user in self._users:
                user.operation = None
                user.drop_request()
            await self.context.part()

    def close(self) -> None:
        for user in self._users:
            user.operation = None
            user.hang_up()

    def _with_strands(self) -> Iterable[LoadUser]:
        return chain(self._users, self.context.strands)

    def _owed_an_answer(self, waiting: Iterable[LoadUser]) -> list[LoadUser]:
        waits = self._waits
        return [user for user in waiting if not (waits and is_listening(user, waits))]

    def _lost_s(self, user: Any, hung_before: float, now: float) -> float:
        """The user's lost time, including a hung request and its worst strand."""
        lost_s: float = user.lost_s
        if 0 < user.began < hung_before and not is_listening(user, self._waits):
            lost_s += self.recorder.users_time_s(user.began, now)
        if user.strands:
            lost_s += max(self._lost_s(each, hung_before, now) for each in user.strands)
        return lost_s

    def _at_work(self) -> int:
        return len(self._users) - len(self._idle)

    def _slowest_ok_s(self) -> float:
        steps = self.recorder.steps.values()
        return max([0, *(each.tally.histograms["ok"].max_ms / 1000 for each in steps)])

    def _add_user(self) -> None:
        number = self.context.shard + 1 + len(self._users) * self.context.plan.shards
        user = LoadUser(number, self._scope or self.context.scope(number), self._fail)
        user.operation = user.home = self._turn
        self._idle.append(user)
        self._users.append(user)
        self.recorder.tally.counts["slots"] = len(self._users)

    async def _connect_all(self, endpoint: Endpoint, timeout_s: float) -> None:
        waiting = deque(self._users)

        async def connect_some() -> None:
            while waiting:
                user = waiting.popleft()
                made = await endpoint.try_to_connect(user)
                if isinstance(made, Answer):
                    waiting.clear()  # The load's requests will fail the same way, and be counted.
                else:
                    user.keep_channel(endpoint, made)
                    made.stand_by()

        with suppress(TimeoutError):
            async with (
                asyncio.timeout(min(CONNECTING_S, timeout_s)),
                Tasks() as own,
            ):
                # Few at a time: a small server's backlog holds five.
                for _ in range(min(4 + len(waiting) // 64, 64)):
                    own.start("connect", connect_some())
                await own.finish()

    def _start_due(self, now: float) -> float:
        """Wake idle users for what is due, and say when the next thing is."""
        pacer, idle, turn_ends = self.pacer, self._idle, now + TURN_S
        if isinstance(self._load.profile, Users):
            return self._start_users(self._load.profile, now)
        due = pacer.next_due(now)
        while due <= now < turn_ends:
            if not idle:
                if not (self._can_grow() and due < now - _GROW_AFTER_S):
                    break
                self._add_user()
            idle.popleft().resume(None)
            now = perf_counter()
            due = pacer.next_due(now)
        return due

    def _start_users(self, profile: Users, now: float) -> float:
        """Have as many users at work as the profile asks for now."""
        pacer, level = self.pacer, _users_at(profile, now - self.recorder.start)
        pacer.last_user = level
        if pacer.next_due(now) == math.inf:
            return math.inf
        turn_ends, wanted = now + TURN_S, min(self.context.share_of(level), self._most)
        while len(self._users) < wanted and perf_counter() < turn_ends:
            self._add_user()
        if self._at_work() < wanted:
            for _ in range(len(self._idle)):
                if perf_counter() >= turn_ends:
                    return now
                if self._idle[0].number <= level:
                    self._idle.popleft().resume(None)
                else:
                    self._idle.rotate(-1)
        return now + TURN_S

    def _can_grow(self) -> bool:
        """More slots would not help a process that is too busy to read its answers."""
        return (
            self.pacer.queue is not None and len(self._users) < self._most and not self.overworked
        )

    def _is_over(self, now: float) -> bool:
        """Called once nothing is left to begin. Passes under way get until a deadline to finish."""
        pacer = self.pacer
        if not self._has_run_out:
            self._has_run_out = True
            self.context.sleepers.wake_early(lambda user: user.next_pass > now)
        if self._at_work() == (self._teardown.under_way if self._teardown else 0):
            if not pacer.queue:
                pacer.stop(now)  # The load's `count` has been reached.
            return True
        ended_early = not pacer.queue and pacer.end < self._planned_end()
        deadline = self._planned_end() if ended_early or not pacer.queue else pacer.end + GRACE_S
        if now >= deadline and not self._is_dismissed:
            for user in self._users:
                if user.operation and user.operation is not self._turn and not user.is_tearing_down:
                    self.recorder.standing[user.operation.node_id or user.scope.node_id] += 1
            self._dismiss()
        return False

    def _dismiss(self) -> None:
        """Users begin no further request and end their pauses, except those of a teardown."""
        self._is_dismissed = True
        for user in self._with_strands():
            user.is_dismissed = not user.is_tearing_down
        self.context.sleepers.wake_early(lambda user: user.is_dismissed)
        for user in list(self._with_strands()) if self._waits else ():
            if user.is_dismissed and user.home and is_listening(user, self._waits):
                user.drop_request()
                user.start(user.home)

    def _planned_end(self) -> float:
        return self.recorder.start + self._load.profile.length_ms / 1000

    def _sweep(self, now: float) -> None:
        waiting = [user for user in self._with_strands() if 0 < user.began < now]
        self._watch_for_silence(now, self._owed_an_answer(waiting))
        for user in waiting:
            if user.began and now > user.deadline():
                user.time_out()

    def _count_users(self, now: float) -> None:
        """Record the number of users at work once a second, as near its middle as possible."""
        at_work = self.recorder.tally.counts["users"] = self._at_work()
        elapsed_s, length_s = now - self.recorder.start, self._load.profile.length_ms / 1000
        second = math.floor(elapsed_s - min(0.5, length_s / 2))
        if self.context.plan.is_journey and second > self._counted_second:
            self._counted_second = second
            self.recorder.users(second, at_work)

    def _watch_for_silence(self, now: float, waiting: list[LoadUser]) -> None:
        recorder = self.recorder
        if self._silent_from is not None and recorder.answered_at > self._silent_from:
            self._silent_from = None
        if self._silent_from is None:
            if recorder.answered_at > now - self._sweep_s or not waiting:
                return
            unanswered = list(_sent_after(waiting, recorder.answered_at))
            do_all_wait = len({user.number for user in waiting}) == len(self._users)
            if len(unanswered) < _SILENT_REQUESTS and not do_all_wait:
                return
            first_sent = min(user.began for user in waiting)
            self._silent_from = max(recorder.answered_at, min(unanswered, default=first_sent))
        if waiting:
            recorder.silent(self._silent_from - recorder.start, now - self._silent_from)


def is_listening(user: Any, waits: set[str]) -> bool:
    """Whether the user only waits for a message that it has not asked for, as a subscriber does.

    The first wait after a request is for its answer. The target owes nothing to any other.
    """
    if not (user.began and user.operation and user.operation.node_id in waits):
        return False
    before, answer = user.driver, user.answer
    if before is None or answer is None or answer.ended <= user.pass_began:
        return True
    return before.is_wait or isinstance(before.node, WsConnect)


def _sent_after(waiting: list[LoadUser], moment: float) -> Iterator[float]:
    return (user.began for user in waiting if user.began > moment)


def _users_at(profile: Users, elapsed_s: float) -> int:
    """How many users the whole load has at this moment."""
    left_ms, level = elapsed_s * 1000, 0.0
    for first, level, ms in profile.levels():
        if left_ms < ms:
            return math.ceil(round(first + (level - first) * left_ms / ms, 6))
        left_ms -= ms
    return math.ceil(level)
