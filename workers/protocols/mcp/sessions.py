"""Each user's session with an MCP server: opening it, and closing it at the end."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple

from signallab.protocols.mcp.nodes import LATEST_WITH_SESSIONS, STATELESS, Mcp
from signallab.runtime.tasks import Tasks
from signallab.text import as_text, cut
from workers.engine.answers import Answer
from workers.engine.channel import Channel
from workers.engine.context import Context
from workers.engine.endpoints import Endpoint
from workers.engine.once import FAILED, PASSED, Once
from workers.engine.outcomes import RESET, outcome
from workers.engine.sending import RoundTrip
from workers.engine.system import clock
from workers.engine.user import Outgoing, User
from workers.protocols.http.requests import Prepared
from workers.protocols.mcp import messages
from workers.protocols.mcp.messages import Message, Terms
from workers.protocols.mcp.replies import RPC_ERROR

#: The outcome that resumes a user once its session is open. It never appears in results.
OPENED = outcome("session_opened")
#: A user who meets more URLs than this closes its oldest session.
MAX_SESSIONS = 16
#: The most pages of a list of tools that are read.
MAX_PAGES = 100
#: How many sessions are being closed at a time.
_CLOSING_AT_ONCE = 64

Channels = dict[Hashable, Channel]


class Destination(NamedTuple):
    """Where a call goes: its `McpDriver`, its HTTP endpoint, and its URL and headers."""

    driver: Any
    endpoint: Endpoint
    base: Prepared


class JsonRpcCall(NamedTuple):
    """A message, or None for the end of a session, and where it goes."""

    message: Message | None
    destination: Destination
    #: Whether it has been sent before, in a session that had expired.
    is_resent: bool = False


class McpSession:
    """One user's session at one URL. In the stateless version, opening it only lists the tools.

    The handshake is finished even if the user gives up. Otherwise the server would keep a session
    whose id we never learnt, and which we could not close.
    """

    def __init__(self, destination: Destination, user: User, replaces: "McpSession | None") -> None:
        self.terms = Terms()
        #: From the last call that the server accepted, so its login is good for closing too.
        self.destination = destination
        self.is_open = False
        #: Whether the handshake has failed, or the server has forgotten the session.
        self.is_over = False
        self.handshake_s = 0.0
        self._user = user
        self._tasks, self._observer = (
            destination.endpoint.context.tasks,
            destination.endpoint.observer,
        )
        #: The user's connection, for as long as the handshake has it.
        self._channels = _taken(user.channels, destination.endpoint)
        self._opening = self._tasks.start("MCP handshake", self._open(replaces))

    async def opened(self, user: User) -> Answer:
        """Wait for the handshake. Gives `OPENED`, or the answer at which it has failed."""
        failure = await asyncio.shield(self._opening)
        for endpoint in self._channels.keys() - user.channels.keys():
            user.keep_channel(endpoint, self._channels.pop(endpoint))
        return failure or Answer(OPENED)

    def post(self, call: JsonRpcCall, user: User) -> "Post":
        """The HTTP request that carries a call in this session."""
        driver, endpoint, base = call.destination
        request = self.terms.carrying(call.message, base)
        return Post(call, self, driver.signed(endpoint, request, user))

    def take_id(self, answer: Answer) -> None:
        """Read the session id from the head of the `initialize` answer, whose body may yet fail."""
        if _is_success(answer) and (given := answer.header_values(b"mcp-session-id")):
            self.terms.session_id = given[0]
            self._observer.counts()["sessions_opened"] += 1

    def respond(self, response: Message) -> None:
        """Answer a request of the server's. The user's connection is busy with its call."""

        async def send(channels: Channels) -> None:
            try:
                await self._send(response, channels)
            finally:
                _release(channels)

        self._tasks.start("MCP response", send({}))

    async def close(self, channels: Channels | None = None) -> None:
        """Close the session on these connections, or else on its user's, which must be idle."""
        await self._opening
        if channels is None:
            channels = self._channels
            channels |= {} if channels else _taken(self._user.channels, self.destination.endpoint)
        try:
            if self.terms.session_id:
                answer = await self._send(None, channels)
                if answer.outcome == RESET:  # The connection may have been idle for too long.
                    answer = await self._send(None, channels)
                counts = self._observer.counts()
                counts["sessions_closed"] += _is_success(answer)
                counts["sessions_expired"] += answer.outcome == 404
        finally:
            _release(self._channels)

    async def _open(self, replaces: "McpSession | None") -> Answer | None:
        """Do the handshake. Returns the answer that made it fail, or None."""
        if replaces:  # A 404 may only mean another login, so the old session may still exist.
            await replaces.close(self._channels)
        began, asked = clock(), self.destination.driver.node.protocol_version
        if asked == STATELESS:
            failure = await self._begin_stateless()
        else:
            failure = await self._initialize(asked or LATEST_WITH_SESSIONS)
            is_refused = failure and failure.outcome in (RPC_ERROR, 400)
            if is_refused and not (asked or self.terms.session_id):
                failure = await self._begin_stateless() and failure
        self.is_open, self.is_over = failure is None, failure is not None
        if self.is_open:
            self.handshake_s = clock() - began
            self._observer.times("handshake").append(self.handshake_s)
        return failure

    async def _initialize(self, version: str) -> Answer | None:
        answer = await self._send(messages.initialize(version), self._channels)
        if _is_success(answer):
            chosen = json.loads(answer.body).get("protocolVersion", version)
            self.terms.version = cut(as_text(chosen), 40)
            answer = await self._send(messages.initialized(), self._channels)
        return None if _is_success(answer) else answer

    async def _begin_stateless(self) -> Answer | None:
        """List the tools, whose schemas say which arguments must also be sent as headers."""
        self.terms.version, params = STATELESS, dict[str, Any]()
        for _ in range(MAX_PAGES):
            answer = await self._send(messages.request(messages.LIST, params), self._channels)
            if not _is_success(answer):
                return answer
            page = json.loads(answer.body)
            self.terms.mirrors |= messages.mirrors_of(page.get("tools"))
            if not page.get("nextCursor"):
                break
            params = {"cursor": page["nextCursor"]}
        return None

    async def _send(self, message: Message | None, channels: Channels) -> Answer:
        """Send outside any step, through a temporary user with the owner's cookies and logins."""
        owner, destination = self._user, self.destination
        once = Once(owner.scope)
        user = once.user
        user.number, user.cookies, user.logins = owner.number, owner.cookies, owner.logins
        user.channels, user.request = channels, self.post(JsonRpcCall(message, destination), user)
        await once.run(RoundTrip(destination.driver, None, PASSED, FAILED))
        assert user.answer
        return user.answer


class Post(Outgoing):
    """An HTTP request that carries a call. Without a session, it goes to `Handshake` first."""

    def __init__(self, call: JsonRpcCall, session: McpSession | None, request: Outgoing) -> None:
        Outgoing.__init__(self, request.endpoint, request.message, request.source)
        self.call = call
        self.session = session

    def edited(self, edit: Callable[[Prepared], Prepared]) -> "Post":
        """Apply a login's edit to the destination too, for the handshake and the session's end."""
        destination = self.call.destination._replace(base=edit(self.call.destination.base))
        return Post(
            self.call._replace(destination=destination), self.session, Outgoing.edited(self, edit)
        )


class Handshake(Endpoint):
    """Stands in for the endpoint of a call that has no session. Connecting to it waits for one."""

    def __init__(self, sessions: "McpSessions", server: Any) -> None:
        super().__init__(server.context, server.target)
        self._sessions = sessions
        #: An OAuth2 login uses this to find its token server.
        self.after_redirect = server.after_redirect

    async def try_to_connect(self, user: User) -> Answer:
        assert isinstance(user.request, Post)
        return await self._sessions.begun(user, user.request.call.destination).opened(user)


class McpSessions:
    """For `Context.shared`: the sessions of all users. A run's steps count as one user."""

    def __init__(self, context: Context) -> None:
        self._by_user: defaultdict[int, dict[Hashable, McpSession]] = defaultdict(dict)
        context.goodbyes.append(self._close_all)

    def post(self, call: JsonRpcCall, user: User) -> Post:
        """What the user sends next for this call."""
        destination = call.destination
        session = self._by_user[user.number].get(_key_of(destination))
        if session and session.is_open and not session.is_over:
            return session.post(call, user)
        return Post(
            call,
            None,
            Outgoing(Handshake(self, destination.endpoint), destination.base, destination.base),
        )

    def begun(self, user: User, destination: Destination) -> McpSession:
        """The user's session at this URL. A new one is opened if there is none, or it is over."""
        own, key = self._by_user[user.number], _key_of(destination)
        session = own.get(key)
        if session is None or session.is_over:
            if session is None and len(own) >= MAX_SESSIONS:
                session = own.pop(next(iter(own)))
            own[key] = session = McpSession(destination, user, session)
        return session

    async def _close_all(self) -> None:
        left = [session for own in self._by_user.values() for session in own.values()]

        async def close_some() -> None:
            while left:
                await left.pop().close()

        with suppress(TimeoutError):
            async with asyncio.timeout(Mcp.closing_s), Tasks() as tasks:
                for _ in range(min(len(left), _CLOSING_AT_ONCE)):
                    tasks.start("close MCP sessions", close_some())
                await tasks.finish()


def _key_of(destination: Destination) -> Hashable:
    return destination.endpoint, destination.base.target, destination.driver.node.protocol_version


def _is_success(answer: Answer) -> bool:
    return 200 <= answer.outcome < 300


def _taken(channels: Channels, endpoint: Endpoint) -> Channels:
    return {endpoint: channels.pop(endpoint)} if endpoint in channels else {}


def _release(channels: Channels) -> None:
    while channels:
        channels.popitem()[1].release()
