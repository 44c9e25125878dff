"""The one user of a journey that runs once."""

from contextlib import AsyncExitStack
from typing import Any

from signallab.documents.nodes import Node
from signallab.experiments.nodes import Journey
from signallab.experiments.nodes.journeys import with_steps
from signallab.journeys.decisions import status_asserted
from signallab.problems import Problem, problem
from signallab.templating import Scope
from signallab.text import cut
from workers.run.context import Done, Run, Step


class User(Run):
    """The run as a journey's steps see it. What they `share`, such as cookies, is the user's own.

    It is user 1 of a load with the same seed: it gets the same rows and makes the same choices.
    """

    def __init__(
        self, run: Run, journey: Journey, variables: dict[str, Any], cleanup: AsyncExitStack
    ) -> None:
        self._run = run
        self._status_asserted = status_asserted(journey)
        super().__init__(run.task, run.job, cleanup)
        self.nodes |= {step.id: step for step in with_steps([journey])}
        self.children, self.counters, self.failing = run.children, run.counters, run.failing
        self.own_scope = run.scope(journey, variables, user=1)

    @property
    def failure(self) -> Problem | None:
        return self._run.failure

    def fail(self, failure: Problem) -> None:
        self._run.fail(failure)

    def scope(self, node: Node, variables: dict[str, Any] | None = None, user: int = 0) -> Scope:
        """All steps share the user's one scope."""
        self.own_scope.node_id = node.id
        return self.own_scope

    def begin(self, scope: Scope, counter: int) -> None:
        scope.counter = counter  # The user's random stream runs on from step to step.

    def judged(self, step: Step, done: Done) -> Done:
        """Fail an answer that is not 2xx, unless an assert_status follows it."""
        if step.node.gives_response and step.node.id not in self._status_asserted:
            status, body = step.response.status, cut(step.response.body) or None
            if not 200 <= status < 300 and not done.error:
                done.error = problem("journey.status", status=status, detail=body)
        return done
