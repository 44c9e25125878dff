"""An HTTP server that users connect to."""

from signallab.errors import LabError
from workers.load.channel import Channel
from workers.load.driver import StreamEndpoint, packed, unpacked_tls
from workers.load.drivers.http.accelerated import open_http1
from workers.load.drivers.http.channel import Http1Channel
from workers.load.drivers.http.http2 import HttpLane
from workers.load.multiplexing import Pool
from workers.load.setting import Setting
from workers.load.user import User
from workers.protocols.http.destinations import Destination
from workers.protocols.http.requests import ALPN, Origin
from workers.protocols.network import after_redirect


def endpoint_of(setting: Setting, destination: Destination, *, reuse: bool) -> "HttpEndpoint":
    """The shard's one endpoint for a destination, so that a user's steps share a connection."""
    tls = packed(destination.tls)
    return setting.shared(HttpEndpoint, destination._replace(tls=None), tls, reuse)


class HttpEndpoint(StreamEndpoint):
    """Opens HTTP/1.1 connections, or HTTP/2 streams, to one server.

    The TLS options come packed, because they are part of the key that it is shared by.
    """

    field = ("request", "url")

    def __init__(self, setting: Setting, destination: Destination, tls: bytes, reuse: bool) -> None:
        self.destination = destination._replace(tls=unpacked_tls(tls))
        self.origin = destination.origin
        self._reuse = reuse
        self._notes_cookies = setting.plan.is_journey and setting.plan.keeps_cookies
        #: With version "auto", this holds until the server has chosen HTTP/1.1.
        self._tries_http2 = destination.version == "2" or (
            destination.version == "auto" and self.origin.secure
        )
        self._pool: Pool | None = None
        super().__init__(
            setting,
            self.origin.address,
            secure=self.origin.secure,
            tls=self.destination.tls,
            alpn=ALPN[destination.version],
            connect_to=destination.connect_to,
        )

    def after_redirect(self, origin: Origin) -> "HttpEndpoint":
        """Where a request goes that this server has redirected."""
        here = self.destination
        tls, connect_to = after_redirect(here.tls, here.connect_to, self.address, origin.address)
        there = Destination(origin, here.version, tls, connect_to)
        return endpoint_of(self.setting, there, reuse=self._reuse)

    async def connect(self, user: User) -> Channel:
        if self._tries_http2:
            try:
                return await self._new_lane(user)
            except LabError as error:
                if error.code != "http.not_http2" or self.destination.version == "2":
                    raise
                self._tries_http2 = False
        return await open_http1(await self.route(), self._new_channel, self.setting)

    async def _new_lane(self, user: User) -> HttpLane:
        if self._pool is None or not self._reuse:
            self._pool = Pool(self)
        pool, scheme = self._pool, self.origin.scheme
        await pool.join(user)
        return HttpLane(pool, user, scheme, notes_cookies=self._notes_cookies, reuse=self._reuse)

    def _new_channel(self) -> Http1Channel:
        return Http1Channel(
            self.recorder, str(self.origin), notes_cookies=self._notes_cookies, reuse=self._reuse
        )
