"""The operation that lets a `before` hook change a request."""

from typing import Any

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.errors import LabError
from signallab.protocols.http.request import Request
from workers.engine.user import Operation, Outgoing, User
from workers.protocols.http.driver import HttpDriver
from workers.protocols.http.plan import prepare
from workers.protocols.http.requests import Prepared
from workers.scripts.headers import Headers
from workers.scripts.requests import as_bytes
from workers.scripts.runner import Ending
from workers.scripts.steps import CallFunction
from workers.scripts.tracebacks import failure_of


class HookedRequest:
    """See `signallab.Request`."""

    __slots__ = ("content", "headers", "method", "url")

    def __init__(self, rendered: Prepared) -> None:
        self.method = rendered.method.decode()
        self.url = rendered.url
        sent = (each for each in rendered.headers if each.name != b"Content-Length")
        self.headers = Headers((each.name, each.value) for each in sent)
        self.content = rendered.body


class CallHook(CallFunction):
    """Lets a function change the request that has just been rendered."""

    driver: HttpDriver

    def run(self, user: User) -> Operation | None:
        assert user.request is not None
        ending = _AfterHook(self, user.request)
        return self.call(user, ending, (ending.request,))


class _AfterHook(Ending):
    def __init__(self, hook: CallHook, rendered: Outgoing) -> None:
        super().__init__(None, None, hook.node_id)
        self.request = HookedRequest(rendered.source)
        self._hook = hook
        self._rendered = rendered.source
        self._endpoint = rendered.endpoint

    def ended(self, user: User, value: Any, error: BaseException | None) -> Operation | None:
        hook = self._hook
        if error is None:
            try:
                changed = self._changed()
                endpoint = self._endpoint.after_redirect(changed.origin)
                user.request = hook.driver.signed(endpoint, changed, user)
            except Exception as wrong:
                error = wrong
            else:
                return hook.then
        failure = failure_of(error, hook.place).at(hook.node_id, "before")
        if hook.otherwise is None:  # A load of one node ends, as it does if a template fails.
            raise LabError(failure)
        user.problem = failure
        return hook.otherwise

    def _changed(self) -> Prepared:
        request, rendered = self.request, self._rendered
        if request.headers.get("Host") == rendered.origin.authority:
            del request.headers["Host"]  # It follows the URL, which may have changed.
        field_rules.token(request.method, None)
        field_rules.header_value(request.url, None)
        headers = [(name, as_bytes(value).decode()) for name, value in request.headers.items()]
        for name, value in headers:
            field_rules.token(name, None)
            field_rules.header_value(value, None)
        content = as_bytes(request.content)
        body = File(name="body", base64=content) if content else None
        changed = prepare(
            Request(method=request.method, url=request.url, headers=headers, body_file=body)
        )
        changed.digest = rendered.digest
        return changed
