"""The connections that a run's steps name, and that its parallel branches share."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable
from contextlib import suppress

from workers.engine.channel import Channel
from workers.engine.driver import Sharing
from workers.engine.user import User

#: A run must end within a second of being stopped, whether or not its peers say goodbye.
_GOODBYE_S = 0.3


class NamedConnections:
    """Holds the named connections, and lends one to a user for the length of a request."""

    def __init__(self) -> None:
        self._channels: dict[Hashable, Channel] = {}
        self._turns: dict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def prepare(self, user: User, sharing: Sharing) -> None:
        """Wait for the user's turn, or until the connection that it replaces has closed."""
        endpoint = _endpoint_of(user)
        if sharing == "in_turn":
            await self._turns[endpoint].acquire()
        elif earlier := self._channels.pop(endpoint, None):
            earlier.release()
            await earlier.parted()

    def __contains__(self, endpoint: Hashable) -> bool:
        return endpoint in self._channels

    def lend(self, user: User) -> None:
        endpoint = _endpoint_of(user)
        if endpoint in self._channels:
            user.channels[endpoint] = self._channels[endpoint]

    def take_back(self, user: User, sharing: Sharing) -> None:
        """Take back the user's connection, which its request may have just opened."""
        endpoint = _endpoint_of(user)
        channel = user.channels.pop(endpoint, None)
        if channel and sharing != "together":
            self._channels[endpoint] = channel
        if sharing == "in_turn":
            self._turns[endpoint].release()

    async def close(self) -> None:
        for channel in self._channels.values():
            channel.release()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GOODBYE_S):
                for channel in self._channels.values():
                    await channel.parted()


def _endpoint_of(user: User) -> Hashable:
    assert user.request
    endpoint: Hashable = user.request.endpoint
    return endpoint
