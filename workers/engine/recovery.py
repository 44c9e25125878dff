"""The operations that let a user go on although a step has failed, or has never run."""

from collections.abc import Callable, Collection

from signallab.documents.fields import texts
from signallab.documents.nodes import Node
from signallab.experiments.nodes.journeys import step_lists
from workers.engine.user import Operation, User


class CarryOn(Operation):
    """Follows the failure of a step that has `on_failure: "continue"`."""

    def __init__(self, node: Node, then: Operation) -> None:
        super().__init__(then)
        self._forgets_response = node.gives_response or bool(step_lists(node))

    def run(self, user: User) -> Operation | None:
        user.has_failed, user.answer = True, None
        if self._forgets_response:
            user.response = None  # A later check must not pass on an older answer.
        return self.then


class OnlyIf(Operation):
    """Goes on at `then` if the test holds for the user, and else at `skipped`."""

    def __init__(self, test: Callable[[User], bool], then: Operation, skipped: Operation) -> None:
        super().__init__(then)
        self._test = test
        self._skipped = skipped

    def run(self, user: User) -> Operation | None:
        return self.then if self._test(user) else self._skipped


def variables_needed(node: Node, among: Collection[str]) -> set[str]:
    """Those of these variables without which the node's own templates cannot be filled in."""
    return {
        use.name
        for text in texts(node)
        if text.scope and text.path[0] != "until"  # That is read after the group's steps.
        for use in text.template().uses
        if use.kind in ("name", "vars") and use.name in among and not use.optional
    }
