"""What a script is given: its user, and that user's clients. The workers implement these."""

from collections.abc import Awaitable, Coroutine, Iterable, Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager
from random import Random
from typing import IO, Any, Literal, Protocol, TypedDict, TypeVar, Unpack

from signallab.errors import LabError

T = TypeVar("T")
#: What a method that sends gives. Nothing is sent until it is awaited.
Sending = Coroutine[Any, Any, T]
#: Names with their values. A list of values repeats the name.
Fields = Mapping[str, Any] | Sequence[tuple[str, Any]]
Content = str | bytes | IO[bytes]
#: A file's content, alone or after its name, and perhaps before its type.
Upload = Content | tuple[str | None, Content] | tuple[str | None, Content, str]


class RequestFailed(LabError):
    """A request got no answer, or `raise_for_status` found a bad one. `code` says why."""


class RequestOptions(TypedDict, total=False):
    """The keywords of a request. All but `name` and `expect_status` are as in httpx."""

    #: Its step in the results. By default, the file and line that made it.
    name: str
    params: Fields
    #: A form. With `files`, the other parts of a multipart body.
    data: Fields | str | bytes
    json: Any
    files: Mapping[str, Upload] | Sequence[tuple[str, Upload]]
    content: str | bytes
    headers: Mapping[str, str]
    #: A name and a password, for Basic authentication.
    auth: tuple[str, str]
    #: In seconds, for the whole exchange.
    timeout: float
    follow_redirects: bool
    #: The statuses that count as ok, instead of 2xx.
    expect_status: int | Iterable[int]


class Response(Protocol):
    """An answer. One with an unexpected status counts as failed, but raises nothing."""

    @property
    def status_code(self) -> int: ...

    @property
    def is_success(self) -> bool:
        """Whether the status is 2xx."""

    @property
    def headers(self) -> Mapping[str, str]:
        """By name in any case. The values of a repeated header are joined with commas."""

    @property
    def content(self) -> bytes:
        """The body, decompressed."""

    @property
    def text(self) -> str:
        """The body, read in the charset that it declares."""

    @property
    def url(self) -> str:
        """Where the answer came from, after any redirects."""

    @property
    def latency_ms(self) -> float: ...

    def json(self) -> Any: ...

    def raise_for_status(self) -> "Response":
        """Raise `RequestFailed` unless the status is 2xx."""


class Request(Protocol):
    """A rendered request, as a `before` hook gets it. The hook may change each of these."""

    method: str
    url: str
    #: By name in any case. Cookies and the body's length are added afterwards.
    headers: MutableMapping[str, str]
    content: bytes


class HttpClient(Protocol):
    """A user's HTTP, with its own connections and cookies. It follows redirects."""

    #: Goes before each URL that has no scheme. At first it is the parameter `base`.
    base_url: str

    @property
    def headers(self) -> MutableMapping[str, str]:
        """Sent with each later request of this user."""

    @property
    def cookies(self) -> Mapping[str, str]:
        """The cookies that this user has now."""

    def request(
        self, method: str, url: str, **options: Unpack[RequestOptions]
    ) -> Sending[Response]:
        """Raises `RequestFailed` if no answer comes."""

    def get(self, url: str, **options: Unpack[RequestOptions]) -> Sending[Response]: ...

    def post(self, url: str, **options: Unpack[RequestOptions]) -> Sending[Response]: ...

    def put(self, url: str, **options: Unpack[RequestOptions]) -> Sending[Response]: ...

    def patch(self, url: str, **options: Unpack[RequestOptions]) -> Sending[Response]: ...

    def delete(self, url: str, **options: Unpack[RequestOptions]) -> Sending[Response]: ...

    def head(self, url: str, **options: Unpack[RequestOptions]) -> Sending[Response]: ...

    def options(self, url: str, **options: Unpack[RequestOptions]) -> Sending[Response]: ...


class WebSocket(Protocol):
    """An open WebSocket. Each method raises `RequestFailed` if it fails."""

    def send(self, message: str | bytes, *, name: str = "") -> Sending[None]: ...

    def receive(
        self, *, contains: str = "", timeout: float = 10, name: str = ""
    ) -> Sending[str | bytes]:
        """The oldest unread message, or the oldest that `contains` a text."""

    def close(self, code: int = 1000, reason: str = "", *, name: str = "") -> Sending[None]: ...


class WsClient(Protocol):
    """A user's WebSockets."""

    def connect(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        protocols: Sequence[str] = (),
        timeout: float | None = None,
        name: str = "",
    ) -> Sending[WebSocket]:
        """A user has one socket for each `name`, so connecting again closes the one before."""


class GrpcClient(Protocol):
    """A user's gRPC calls, typed by the server's reflection or by the journey's `proto`."""

    def call(
        self,
        target: str,
        method: str,
        message: Mapping[str, Any] | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
        timeout: float | None = None,
        expect_status: Sequence[str] = (),
        name: str = "",
    ) -> Sending[Any]:
        """The answer as JSON values; of a stream, a list. Any status but OK or an expected one
        raises `RequestFailed`."""


class MqttClient(Protocol):
    """A user's MQTT. It keeps its connection to each broker."""

    def publish(
        self,
        url: str,
        topic: str,
        payload: str | bytes = "",
        *,
        qos: Literal[0, 1, 2] = 0,
        retain: bool = False,
        client_id: str = "",
        username: str = "",
        password: str = "",
        version: Literal["3.1.1", "5"] = "3.1.1",
        name: str = "",
    ) -> Sending[None]:
        """At QoS 1 and 2 it waits for the broker. Raises `RequestFailed` if it fails."""


class User(Protocol):
    """One simulated client. Attributes that a script gives it stay from pass to pass."""

    @property
    def number(self) -> int:
        """From 1, across all processes."""

    @property
    def pass_number(self) -> int:
        """From 1, and 0 during `setup`."""

    @property
    def params(self) -> Mapping[str, str]: ...

    @property
    def row(self) -> Any:
        """Its row of `--data`, or of the journey's first table."""

    @property
    def vars(self) -> MutableMapping[str, Any]:
        """The variables that a document's templates read. Each table's row is one."""

    @property
    def random(self) -> Random:
        """Its draws depend on the run's seed, the user and the pass alone."""

    @property
    def http(self) -> HttpClient: ...

    @property
    def ws(self) -> WsClient: ...

    @property
    def grpc(self) -> GrpcClient: ...

    @property
    def mqtt(self) -> MqttClient: ...

    def secret(self, name: str) -> str:
        """A secret, which results mask. Write its name out in the call, so that it can be found."""

    def sleep(self, seconds: float) -> Sending[None]:
        """Think. Unlike `asyncio.sleep`, it costs no timer and ends with the load."""

    def gather(self, *work: Awaitable[Any], limit: int = 6) -> Sending[list[Any]]:
        """Await these side by side, `limit` at a time, and give their results in order."""

    def timed(self, name: str, *, timeout: float | None = None) -> AbstractContextManager[None]:
        """Measure a block. Around our own requests it is a timed group. Around anything else it
        counts as one request, which an exception fails and `timeout` seconds cut off."""

    def record(self, name: str, value: float) -> None:
        """Add a value to the metric of this name."""

    def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None: ...
