"""The node that calls a user's own Python."""

from signallab.documents.nodes import ANY_VARIABLE, Node
from signallab.scripts.files import Code


class Python(Node):
    """Calls a function of `user`, which may set `user.vars`. See recipes.script."""

    in_journey = True
    example = {"call": {"name": "a.py:f", "text": "def f(user): ..."}}

    call: Code

    def sets(self, port: str) -> tuple[str, ...]:
        return (ANY_VARIABLE,)
