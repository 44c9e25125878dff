"""The run as the steps of a journey see it, when that runs once."""

from contextlib import AsyncExitStack
from typing import Any

from signallab.documents.nodes import Node
from signallab.experiments.nodes import Journey
from signallab.experiments.nodes.journeys import with_steps
from signallab.problems import Problem
from signallab.templating import Scope
from workers.run.context import RunContext


class JourneyRun(RunContext):
    """A run within the run, with the cookies and shared objects of the journey's one user.

    That user is like user 1 of a load with the same seed: it gets the same rows and makes the same
    choices. `failure` is only set by an interruption from outside, since a journey may go on after
    one of its steps has failed.
    """

    def __init__(
        self, run: RunContext, journey: Journey, variables: dict[str, Any], cleanup: AsyncExitStack
    ) -> None:
        super().__init__(run.task, run.job, cleanup)
        self.nodes |= {step.id: step for step in with_steps([journey])}
        self.children, self.counters = run.children, run.counters
        self.own_scope = run.scope(journey, variables, user=1)
        #: The failure of the first step that has failed.
        self.first_failure: Problem | None = None

    def fail(self, failure: Problem) -> None:
        self.first_failure = self.first_failure or failure

    def interrupt(self, reason: Problem) -> None:
        """End its pauses and waits, and let it begin no further request."""
        super().fail(reason)

    def go_on(self) -> None:
        """Let steps run again after an interruption, as those of the teardown must."""
        self._failure = None
        self.failing.clear()

    def scope(self, node: Node, variables: dict[str, Any] | None = None, user: int = 0) -> Scope:
        """All steps share the user's one scope."""
        self.own_scope.node_id = node.id
        return self.own_scope

    def begin(self, scope: Scope, counter: int) -> None:
        # The user's random stream runs on from step to step.
        scope.begin_step(scope.node_id, counter)
