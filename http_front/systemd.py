"""Telling systemd how the service is, by the protocol of sd_notify(3)."""

import os
import socket

from http_front.serving import log


class Systemd:
    """Does nothing outside systemd. It removes its variables, so that no child can use them."""

    def __init__(self) -> None:
        path = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + path[1:] if path.startswith("@") else path
        micros = os.environ.pop("WATCHDOG_USEC", "")
        is_ours = os.environ.pop("WATCHDOG_PID", None) in (None, str(os.getpid()))
        #: systemd ends the service if this long passes without `WATCHDOG=1`. 0 is never.
        self.watchdog_s = int(micros) / 1e6 if micros.isdecimal() and is_ours else 0

    def notify(self, *states: str) -> None:
        """Send states such as `READY=1`. A failure is only logged."""
        if not self._address:
            return
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
            try:
                datagrams.sendto("\n".join(states).encode(), socket.MSG_DONTWAIT, self._address)
            except OSError as error:
                log.warning("systemd was not told %s: %s", states[0], error)
