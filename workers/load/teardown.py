"""A journey's `teardown` under load: it follows each setup, and the load's end waits for it."""

import asyncio
from collections import deque
from collections.abc import Collection
from typing import Any

from signallab.experiments.nodes import Journey
from workers.engine.context import ShardContext
from workers.engine.system import clock
from workers.engine.user import Do, Operation
from workers.load.recorder import Recorder
from workers.load.sender import TURN_S
from workers.load.users import LoadUser


class Teardown(Operation):
    """Ends a user's session. `then` is the teardown's steps, which must lead to `end`."""

    def __init__(
        self, journey: Journey, context: ShardContext, recorder: Recorder, afterwards: Operation
    ) -> None:
        super().__init__()
        assert recorder.passes
        self.end = Do(self._ended, afterwards)
        #: How many users are in their teardown.
        self.under_way = 0
        #: The step of each request that was given up, and how long it had waited by then.
        self.given_up: list[tuple[str, float]] = []
        self._journey = journey
        self._context = context
        self._counts = recorder.passes.tally.counts

    def run(self, user: Any) -> Operation | None:
        rows = {name: row for name, row in user.session.items() if name in self._journey.data}
        user.scope.variables.update(rows)  # It logs out as the account that it logged in with.
        user.is_dismissed = user.has_failed = False
        user.is_tearing_down, user.is_retrying = True, False
        user.due, user.pass_began = 0.0, clock()
        user.answer = user.response = None
        user.rounds.clear()
        self.under_way += 1
        return self.then

    async def finish(
        self, users: list[LoadUser], idle: deque[LoadUser], waits: Collection[str]
    ) -> None:
        """Run the teardown of every user who has a session. Call it after dismissing the users.

        A request in flight may be creating what the teardown must remove, so it gets half of the
        time to finish. The steps in `waits` only wait for a message, and are abandoned at once.
        """
        began, limit_s = clock(), self._journey.teardown_s
        while owing := [user for user in users if user.session is not None]:
            now = clock()
            if now > began + limit_s:
                break
            is_patient = now < began + limit_s / 2
            for user in [*owing, *self._context.strands]:
                if user.began and now > user.deadline():
                    user.time_out()
            for user in owing:
                step = user.operation if user.is_dismissed else None
                if step and step is not user.home and (not is_patient or step.node_id in waits):
                    self._give_up(user)
                    user.start(self)
            self._context.sleepers.wake(now)
            while idle and clock() < now + 2 * TURN_S:
                if (user := idle.popleft()).session is not None:
                    user.start(self)
            await asyncio.sleep(TURN_S)
        for user in owing:
            self._give_up(user)
            user.operation = None
            self._counts["teardowns_failed"] += 1

    def _give_up(self, user: LoadUser) -> None:
        for each in user.with_strands():
            if each.began and each.operation:
                self.given_up.append((each.operation.node_id, clock() - each.began))
        user.drop_request()

    def _ended(self, user: Any) -> None:
        self._counts["teardowns_failed" if user.has_failed else "teardowns"] += 1
        self.under_way -= 1
        # Forget the session's variables, so that a later teardown cannot remove the same things
        # again.
        user.scope.variables.clear()
        user.scope.variables.update(user.session or {})
        user.session, user.is_tearing_down = None, False
        user.log_out()
