"""Subscriptions that last over a reconnect, though signal-cli's own end with the connection."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from signallab.errors import LabError
from workers.messenger.connection import SignalCliConnection


@dataclass
class _Subscription:
    params: dict[str, Any]
    #: Its id on the present connection, or None until it is renewed.
    current_id: int | None


class Subscriptions:
    """A caller keeps the id that it was first given, whatever id a renewal gets."""

    def __init__(self, connection: SignalCliConnection) -> None:
        self._connection = connection
        self._by_callers_id: dict[int, _Subscription] = {}
        self._changing = asyncio.Lock()

    async def subscribe(self, params: dict[str, Any]) -> int:
        """Subscribe, and return an id that stays valid after a reconnect."""
        async with self._changing:
            given: int = await self._connection.call("subscribeReceive", params)
            # A daemon that was restarted counts from 0 again.
            callers_id = max(self._by_callers_id) + 1 if given in self._by_callers_id else given
            self._by_callers_id[callers_id] = _Subscription(params, given)
            return callers_id

    async def unsubscribe(self, params: dict[str, Any]) -> Any:
        """End a subscription by the id that its caller was given."""
        async with self._changing:
            await self._connection.connected()
            match params.get("subscription"):
                case int(callers_id) if callers_id in self._by_callers_id:
                    current_id = self._by_callers_id.pop(callers_id).current_id
                    if current_id is None:
                        return {}  # This is what signal-cli answers.
                    params = params | {"subscription": current_id}
            return await self._connection.call("unsubscribeReceive", params)

    def lapse(self) -> None:
        """Mark all subscriptions as needing renewal, because there is a new connection."""
        for subscription in self._by_callers_id.values():
            subscription.current_id = None

    async def renew(self) -> None:
        """Subscribe again for each that has lapsed. A failure is only logged."""
        async with self._changing:
            for each in self._by_callers_id.values():
                try:
                    if each.current_id is None:
                        each.current_id = await self._connection.call(
                            "subscribeReceive", each.params
                        )
                except LabError as error:
                    logging.getLogger("signallab").warning("Could not subscribe again: %s", error)
