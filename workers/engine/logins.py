"""The base classes of logins that make requests of their own, as OAuth2 does."""

from collections.abc import Callable
from typing import Any

from workers.engine.user import Operation, User


class LoginWatcher:
    """Is told of a login's own requests. This one keeps nothing, as suits a single send.

    Each is made by an *asker*: a further `User`, which has the request, its answer and its problem.
    """

    def leaving(self, asker: User) -> None:
        """Its request is about to leave. This may raise LabError."""

    def ended(
        self, driver: Any, asker: User, user: User, credentials: list[str], *, is_final: bool
    ) -> None:
        """The asker's request for `user` has ended, and has given these `credentials`. If it has
        failed, `is_final` says that the user's step fails too."""


class Login:
    """What one driver's requests need before they can leave."""

    async def prepare(self) -> None:
        """Before a load starts: check its server against the fence, and maybe log in."""
        raise NotImplementedError

    def around(
        self,
        exchange: Callable[[Operation, Operation], Operation],
        then: Operation,
        failed: Operation,
        unsent: Operation,
    ) -> Operation:
        """What `exchange(then, failed)` gives, with the login. Without one it ends at `unsent`."""
        raise NotImplementedError
