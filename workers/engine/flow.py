"""The operations that steer a user: pauses, choices and rounds. All are hot paths."""

from signallab.documents.rendering import renderer
from signallab.experiments import nodes
from signallab.load import decisions
from signallab.text import cut
from workers.engine.context import Context
from workers.engine.sleepers import Sleepers
from workers.engine.user import Operation, User

MAX_LOG_LINE = 4000
#: A group whose steps never wait lets other users have their turn after this many rounds.
ROUNDS_PER_TURN = 64


class Sleep(Operation):
    """Pauses for the user's `pause_ms`."""

    def __init__(self, sleepers: Sleepers, then: Operation | None, node_id: str = "") -> None:
        Operation.__init__(self, then, None, node_id)
        self._sleepers = sleepers

    def run(self, user: User) -> Operation | None:
        if user.is_dismissed:
            return user.home
        self._sleepers.sleep(user, user.pause_ms / 1000)
        return None

    def resume(self, user: User, value: object) -> Operation | None:
        user.scope.let_time_pass()
        return user.home if user.is_dismissed else self.then


class DrawPause(Operation):
    """A `delay` step."""

    def __init__(
        self, node: nodes.Delay, sleepers: Sleepers, then: Operation, otherwise: Operation
    ) -> None:
        Operation.__init__(self, Sleep(sleepers, then, node.id), otherwise, node.id)
        self._pause_ms = decisions.pauser(node)

    def run(self, user: User) -> Operation | None:
        user.pause_ms = pause_ms = self._pause_ms(user.scope)
        if user.tracer is not None:
            user.tracer.note("step.delay", {"ms": pause_ms})
        return self.then


class WriteLog(Operation):
    """A `log` step, for a user that is traced."""

    def __init__(
        self, node: nodes.Log, context: Context, then: Operation, otherwise: Operation
    ) -> None:
        Operation.__init__(self, then, otherwise, node.id)
        self._render = renderer(node, context.scope(node_id=node.id), context.varies)

    def run(self, user: User) -> Operation | None:
        assert user.tracer is not None
        user.tracer.note(
            "step.log", {"message": cut(self._render(user.scope).message, MAX_LOG_LINE)}
        )
        return self.then


class EmptyCookieJar(Operation):
    """A `clear_cookies` step."""

    def run(self, user: User) -> Operation | None:
        user.cookies.clear()
        if user.tracer is not None:
            user.tracer.note("step.cookies_cleared", {})
        return self.then


class PickOption(Operation):
    """Jumps to one of a `choose`'s options."""

    def __init__(self, node: nodes.Choose, options: list[Operation]) -> None:
        Operation.__init__(self)
        self._pick = decisions.chooser(node)
        self._options = options

    def run(self, user: User) -> Operation | None:
        position = self._pick(user.scope)
        if user.tracer is not None:
            user.tracer.note("step.chose", {"number": position + 1, "options": len(self._options)})
        return self._options[position]


class EnterGroup(Operation):
    """Begins a group's rounds. `then` is its `NextRound`."""

    def __init__(self, node: nodes.Group, then: Operation) -> None:
        Operation.__init__(self, then)
        self._rounds = decisions.rounds(node)

    def run(self, user: User) -> Operation | None:
        user.rounds.append(enumerate(self._rounds(user.scope), 1))
        if user.tracer is not None:
            user.tracer.note("step.group_skipped", {})
        return self.then


class LeaveGroup(Operation):
    """Ends a group's rounds early, because it or one of its steps has failed."""

    def run(self, user: User) -> Operation | None:
        user.rounds.pop()
        return self.then


class NextRound(Operation):
    """Jumps to the group's steps, which lead back here, or leaves it after its last round."""

    def __init__(
        self, node: nodes.Group, sleepers: Sleepers, then: Operation, otherwise: Operation
    ) -> None:
        Operation.__init__(self, then, otherwise, node.id)
        self._steps: Operation | None = None
        self._give_way = Sleep(sleepers, None, node.id)

    def repeat(self, steps: Operation) -> None:
        self._steps = self._give_way.then = steps

    def run(self, user: User) -> Operation | None:
        begun = next(user.rounds[-1], None)
        if begun is None:
            user.rounds.pop()
            return self.then
        if user.tracer is not None:
            user.tracer.note("step.group", {"rounds": begun[0]})
        if begun[0] % ROUNDS_PER_TURN:
            return self._steps
        user.pause_ms = 0
        return self._give_way
