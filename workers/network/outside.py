"""What one worker may send beyond the private ranges, where no --allow-target says otherwise."""

import time
from collections import deque
from collections.abc import Iterable

from signallab.errors import LabError
from signallab.network.addresses import Address, is_ip
from signallab.network.fence import MAX_OUTSIDE_PER_S, ExitPort, exit_at, permits

#: A little under a second, so that sends at just the allowed rate may be a little irregular.
_WINDOW_S = 0.99
#: A journey whose hosts keep changing forgets the oldest past this many.
_MAX_REMEMBERED = 4096


class Outside:
    """Counts what leaves the private ranges, directly or through one of the engine's exits.

    Addresses must be resolved. A name that only a proxy can resolve counts as outside.
    """

    def __init__(self) -> None:
        self._exits: list[ExitPort] = []
        #: The addresses that a load has been allowed to use, and whether by UDP.
        self._loaded: dict[tuple[Address, bool], None] = {}
        self._sent_at: deque[float] = deque(maxlen=MAX_OUTSIDE_PER_S)

    def begin(self, exits: Iterable[ExitPort]) -> None:
        """Start a run or a load, at which the engine has these exits."""
        self._exits = list(exits)
        self._loaded.clear()

    def change(self, exits: Iterable[ExitPort]) -> None:
        """Take the engine's exits as they are now, and raise if the load already uses one."""
        self._exits = list(exits)
        for address, is_udp in list(self._loaded):
            self.admit_load(address, is_udp=is_udp)

    def admit_load(self, address: Address, *, is_udp: bool) -> None:
        """Refuse a load's target if it is one of our relays or proxies that leads outside."""
        if way := exit_at(self._exits, address, is_udp=is_udp):
            raise LabError("target.leads_outside", target=str(address), onward=way.onward)
        self._loaded[address, is_udp] = None
        if len(self._loaded) > _MAX_REMEMBERED:
            del self._loaded[next(iter(self._loaded))]

    def count(self, address: Address, *, is_udp: bool) -> None:
        """Call this just before a send outside a load. It raises if the rate limit is used up."""
        is_private = is_ip(address.host) and permits(None, address.host, load=True)
        if is_private and not exit_at(self._exits, address, is_udp=is_udp):
            return
        if self.wait_s():
            raise LabError("target.too_fast", target=str(address), max=MAX_OUTSIDE_PER_S)
        self._sent_at.append(time.perf_counter())

    def wait_s(self) -> float:
        """How long it is until the next send may go out."""
        if len(self._sent_at) < MAX_OUTSIDE_PER_S:
            return 0
        return max(self._sent_at[0] + _WINDOW_S - time.perf_counter(), 0)


#: A worker's process does one job, so all its branches and users share this.
OUTSIDE = Outside()
