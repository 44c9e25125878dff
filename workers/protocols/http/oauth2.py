"""The OAuth2 login of an http node: a token before each request, and a new one after a 401.

Each user of a journey under load has tokens of its own. Elsewhere the steps or slots of a process
share them. However many need a token, only one request asks for it.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from msgspec.structs import astuple, replace

from signallab.documents.rendering import filler
from signallab.errors import LabError, located
from signallab.problems import Problem, problem
from signallab.protocols.http.nodes import Http
from signallab.protocols.http.request import OAuth2Auth, Request
from signallab.templating import Scope
from signallab.text import cut
from signallab.wording import wording
from workers.engine.answers import excerpt
from workers.engine.channel import Waiter
from workers.engine.context import Context
from workers.engine.driver import Driver
from workers.engine.logins import Login, LoginWatcher
from workers.engine.once import FAILED, PASSED, Once
from workers.engine.outcomes import DENIED
from workers.engine.sending import RoundTrip
from workers.engine.system import clock
from workers.engine.user import Do, Operation, Outgoing, User
from workers.network.origins import origin_of
from workers.protocols.http.answers import HttpAnswer
from workers.protocols.http.requests import Header, Prepared
from workers.protocols.http.tokens import Token

#: After a token request has failed, no other is made for that account for this long.
RETRY_AFTER_S = 0.5
#: Past this many accounts, the token of the first is forgotten.
MAX_ACCOUNTS = 1024
_FIELD = ("request", "auth", "token_url")


class _Account(Token):
    """A token, and the users who wait for the next."""

    def __init__(self, auth: OAuth2Auth) -> None:
        super().__init__(auth)
        self.waiting: dict[Waiter, None] = {}
        self.is_asking = False
        #: Why the last try has given no token, and until when that stands.
        self.failure: Problem | None = None
        self.retry_at = 0.0

    def abandon(self, waiter: Waiter) -> None:
        self.waiting.pop(waiter, None)


class OAuth2Login(Login):
    """`driver` is the node's. A second driver, of the class `plain`, makes the token requests."""

    def __init__(self, driver: Driver, watcher: LoginWatcher, plain: type[Driver]) -> None:
        self._driver, self._watcher = driver, watcher
        self._context = context = driver.context
        self._auth = driver.planned.request.auth
        self._render = filler(self._auth)
        self._steady_key = _key_of(self._auth)
        self._is_per_user = context.plan is not None and context.plan.is_journey
        self._shared = context.shared(_accounts)
        # Each of its requests comes ready-made, so its own URL is never used.
        timeout_ms = driver.node.request.timeout_ms
        own = Request(method="POST", url="http://-", timeout_ms=timeout_ms, follow_redirects=False)
        self._asking = asking = plain(Http(id=driver.node.id, request=own), context)
        asking.expect, asking.contains, asking.keeps_bodies = None, b"", True
        asking.prepare()
        self._program = RoundTrip(asking, None, PASSED, FAILED)
        #: The last request that was signed, with its token and the result. Most are the same.
        self._signed: tuple[Outgoing, Header, Outgoing] | None = None

    async def prepare(self) -> None:
        """A load of one node has its token before it starts, so that no request is late for it."""
        endpoint, url = self._driver.endpoint, self._auth.token_url
        if endpoint is None or not isinstance(url, str):
            return
        user = User(0, self._context.scope())
        with located(self._driver.node.id, _FIELD):
            await _token_server(endpoint, url).prepare()
            if self._context.is_plain_load and self._render(user.scope) is self._auth:
                account = self.account_of(user)
                await self._ask(account, endpoint, user)
                if account.failure:
                    raise LabError(account.failure)

    def around(
        self,
        exchange: Callable[[Operation, Operation], Operation],
        then: Operation,
        failed: Operation,
        unsent: Operation,
    ) -> Operation:
        again = _Sign(self, Do(self._note_resent, exchange(then, failed)), failed)
        first = exchange(_IfRefused(self, again, then), _IfRefused(self, again, failed))
        return _Sign(self, first, unsent)

    def account_of(self, user: User) -> _Account:
        """A hot path."""
        accounts: Any = user.logins.setdefault(_accounts, {}) if self._is_per_user else self._shared
        auth = self._render(user.scope)
        key = self._steady_key if auth is self._auth else _key_of(auth)
        if key not in accounts:
            if len(accounts) >= MAX_ACCOUNTS:
                del accounts[next(iter(accounts))]
            accounts[key] = _Account(auth)
        account: _Account = accounts[key]
        return account

    def sign(self, user: User, account: _Account) -> None:
        """Put the token into the user's request. A hot path."""
        request, header, last = user.request, account.header, self._signed
        assert request is not None and header is not None
        if last is None or last[0] is not request or last[1] is not header:
            last = self._signed = request, header, request.edited(partial(_with, header))
        user.request = last[2]

    def wait_for_token(self, user: User, account: _Account) -> None:
        """The user is resumed with the account, or with the error that asking has raised."""
        assert user.request is not None
        account.waiting[user], user.awaited = None, account
        if not account.is_asking:
            account.is_asking = True
            self._context.tasks.start("token", self._renew(account, user.request.endpoint, user))

    async def _renew(self, account: _Account, endpoint: Any, user: User) -> None:
        outcome: _Account | Exception = account
        try:
            await self._ask(account, endpoint, user)
        except Exception as error:  # The task would only log it, and the users would hang.
            outcome = error
        account.is_asking = False
        waiting: Any = account.waiting
        account.waiting = {}
        for each in waiting:
            if each.awaited is account:  # Resuming an earlier user may have stopped this one.
                each.awaited = None
                each.resume(outcome)

    async def _ask(self, account: _Account, endpoint: Any, user: User) -> None:
        """Ask for a token. If a refresh token is refused, ask again with the original grant."""
        asker = await self._send(account, endpoint)
        answer, credentials = asker.answer, []
        assert answer is not None and asker.request is not None
        if answer.outcome in self._asking.ok:
            try:
                credentials = account.take(answer.content(), answer.began)
            except LabError as error:
                asker.problem = error.problem
        elif isinstance(answer, HttpAnswer):
            status, said = answer.outcome, excerpt(answer)
            asker.problem = problem("http.token_refused", status=status, detail=said)
        else:
            asker.problem = self._asking.problem(asker.request, answer)
        was_refresh_refused = bool(account.refresh_token) and 400 <= answer.outcome < 500
        is_final = not was_refresh_refused and clock() >= account.expires_at
        self._watcher.ended(self._asking, asker, user, credentials, is_final=is_final)
        if was_refresh_refused:
            account.refresh_token = ""
            await self._ask(account, endpoint, user)
            return
        account.failure = asker.problem and replace(asker.problem, field=None)
        if account.failure:
            account.retry_at = clock() + RETRY_AFTER_S
            if answer.outcome != DENIED:
                url, why = cut(account.auth.token_url, 120), wording().problem(account.failure)
                account.failure = problem("http.no_token", url=url, detail=why)
            account.failure = account.failure.at(field=_FIELD)

    async def _send(self, account: _Account, endpoint: Any) -> User:
        """On a connection of its own, which would otherwise lie idle until the next token."""
        once, request = _Asking(self._watcher), account.request()
        server = _token_server(endpoint, account.auth.token_url)
        once.user.request = Outgoing(server, request, request)
        await once.run(self._program)
        once.user.hang_up()
        if once.user.problem:  # The watcher has not let it leave.
            raise LabError(once.user.problem.at(field=_FIELD))
        return once.user

    def _note_resent(self, user: User) -> None:
        self._context.observer.counts()["resent_with_token"] += 1
        if user.tracer is not None:
            user.tracer.warn(problem("http.resent_with_token", resent=1))


class _Asking(Once):
    def __init__(self, watcher: LoginWatcher) -> None:
        super().__init__(Scope({}))
        self._watcher = watcher

    def sending_on(self) -> None:
        self._watcher.leaving(self.user)


class _Sign(Operation):
    """Gives the user's request a token. While another user renews it, the old one still serves."""

    def __init__(self, login: OAuth2Login, then: Operation, otherwise: Operation) -> None:
        super().__init__(then, otherwise)
        self._login = login

    def run(self, user: User) -> Operation | None:
        account, now = self._login.account_of(user), clock()
        if now >= account.renew_at:
            has_just_failed = now < account.retry_at
            if now >= account.expires_at and has_just_failed:
                return self.resume(user, account)
            if now >= account.expires_at or not (account.is_asking or has_just_failed):
                self._login.wait_for_token(user, account)
                return None
        self._login.sign(user, account)
        return self.then

    def resume(self, user: User, value: _Account | Exception) -> Operation | None:
        if isinstance(value, Exception):
            raise value
        if value.failure and clock() >= value.expires_at:
            raise LabError(value.failure)
        self._login.sign(user, value)
        return self.then


class _IfRefused(Operation):
    """Goes on at `again` if the answer is a 401 to our token, and else at `then`."""

    def __init__(self, login: OAuth2Login, again: Operation, then: Operation) -> None:
        super().__init__(then)
        self._login = login
        self._again = again

    def run(self, user: User) -> Operation | None:
        answer = user.answer
        if answer is None or answer.outcome != 401 or user.problem is not None:
            return self.then
        assert user.request is not None
        # After a redirect to another server there is none, and that server must not get one.
        for header in user.request.source.headers:
            if header.name == b"Authorization":
                self._login.account_of(user).refused(header)
                return self._again
        return self.then


def _accounts(_: Context) -> dict[Hashable, _Account]:
    return {}


def _key_of(auth: OAuth2Auth) -> Hashable:
    """Steps whose `auth` is the same in every field share a token."""
    return astuple(replace(auth, form=tuple(auth.form)))


def _token_server(endpoint: Any, url: str) -> Any:
    """It is reached as a redirect there would be, but need not speak the node's HTTP version."""
    return endpoint.after_redirect(origin_of(url), version="auto")


def _with(authorization: Header, request: Prepared) -> Prepared:
    others = [each for each in request.headers if each.name.lower() != b"authorization"]
    return request.copy([*others, authorization])
