"""Finds out whether the daemon has the account that SIGNAL_ACCOUNT names.

A daemon for one account ignores the `account` parameter and has no way to ask for its number.
The only sign is an arrival for another account, which is ordinary if the daemon has several.
"""

import asyncio
from contextlib import suppress

from signallab.errors import LabError
from signallab.runtime.tasks import Tasks
from workers.messenger.connection import SignalCliConnection

_METHOD_NOT_FOUND = -32601
#: How long a call waits for a check that is under way.
_CHECK_S = 5


class AccountCheck:
    """Checks the account once per connection, when an envelope for another account arrives."""

    def __init__(self, connection: SignalCliConnection, account: str | None, tasks: Tasks) -> None:
        self.is_wrong = False
        self._connection = connection
        self._account = account
        self._tasks = tasks
        self._checking: asyncio.Task[None] | None = None
        self._discarded = 0

    def forget(self) -> None:
        """Start over for a new connection, which may lead to another daemon."""
        self.is_wrong, self._checking, self._discarded = False, None, 0

    def note_stranger(self) -> None:
        """Count an arrival for another account, and begin the check if it is the first."""
        self._discarded += 1
        self._checking = self._checking or self._tasks.start("check account", self._check())

    async def raise_if_wrong(self) -> None:
        """Raise if the daemon lacks our account, after waiting for a check under way."""
        if self._checking and not self._checking.done():
            await asyncio.wait([self._checking], timeout=_CHECK_S)
        if self.is_wrong:
            raise LabError(
                "messenger.other_account", account=self._account, dropped=self._discarded
            )

    async def _check(self) -> None:
        try:
            accounts = await self._connection.call("listAccounts", {})
        except LabError as error:
            self.is_wrong = error.problem.params.get("rpc_code") == _METHOD_NOT_FOUND
        else:
            with suppress(TypeError, KeyError):
                self.is_wrong = all(each["number"] != self._account for each in accounts)
        self._connection.announce()
