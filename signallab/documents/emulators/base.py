"""What the emulators of every protocol share: outages, delays, state, callbacks and TLS."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.documents.messages import Bind, Method, Pause, Timeout
from signallab.documents.tls import MAX_PEM, Tls, text_or_file_faults
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.templating import compile_template
from signallab.templating.matching import Op

MAX_BODY = 256 * 1024
MAX_RULES = 64
MAX_FOLLOW_UPS = 16
MAX_PERIODIC = 16

DownFault = Literal["unavailable", "reset", "timeout"]
Body = Annotated[str, about(scope="request", accept=field_rules.json_as_text, max_length=MAX_BODY)]
RulePattern = Annotated[str, about(scope="params", rule=field_rules.pattern)]
RuleValue = Annotated[str, about(scope="params", rule=field_rules.expected)]
ReplyHeaders = Annotated[
    list[
        tuple[
            Annotated[str, about(scope="request", rule=field_rules.header_name)],
            Annotated[str, about(scope="request", rule=field_rules.header_value)],
        ]
    ],
    about(accept=field_rules.pairs, max_length=64),
]
#: Any JSON value, in which every text is a template.
Value = Annotated[Any, about(scope="request")]
Pem = Annotated[str, about("PEM text", scope="params", max_length=MAX_PEM)]
After = Annotated[int, about(ge=0, le=3_600_000)]


class Outage(Part):
    """Alternates from the start."""

    up_ms: Annotated[int, about(ge=10, le=3_600_000)]
    down_ms: Annotated[int, about(ge=10, le=3_600_000)]
    fault: DownFault = "unavailable"


class Latency(Part):
    """A log-normal delay with this median and 99th percentile."""

    p50_ms: Annotated[float, about(ge=0.001, le=60_000)]
    p99_ms: Annotated[float, about(ge=0.001, le=60_000)]

    def faults(self) -> Iterator[Problem]:
        if self.p99_ms < self.p50_ms:
            yield problem(
                "node.range", field="p99_ms", min=self.p50_ms, max=60_000, value=self.p99_ms
            )


class Delayed(Part, kw_only=True):
    """The three delays add up."""

    delay_ms: Pause = 0
    jitter_ms: Pause = 0
    delay: Latency | None = None

    @property
    def is_delayed(self) -> bool:
        """Whether any of the three delays is set."""
        return bool(self.delay_ms or self.jitter_ms or self.delay)


class Reaction(Delayed, kw_only=True):
    """What a rule does besides replying: `let` is worked out first, and then `set`."""

    let: Annotated[dict[str, Value], about("name: value, read as {{name}}", max_length=64)] = {}
    set: Annotated[
        dict[str, Value], about("key: value, written to state; null removes", max_length=64)
    ] = {}

    def defines(self) -> tuple[str, ...]:
        """The names that the templates in this part may read, besides `request` and `state`."""
        return tuple(self.let)

    def faults(self) -> Iterator[Problem]:
        for name in self.let:
            try:
                field_rules.name(name, None)
            except LabError as error:
                yield error.problem.at(field="let")
            if name in ("request", "state"):
                yield problem("name.reserved", field="let", name=name)
        for key in self.set:
            try:
                compile_template(key)
            except LabError as error:
                yield error.problem.at(field="set")


class StateCondition(Part, kw_only=True):
    """A test of the emulator's state. What is absent is empty."""

    on: Literal["state"] = "state"
    name: Annotated[str, about("a key or a JSON path", scope="params", min_length=1)]
    op: Op = "eq"
    value: RuleValue = ""


class DeviceRule(Reaction, kw_only=True):
    """A rule of any protocol but HTTP."""

    when: Annotated[list[StateCondition], about(max_length=16)] = []


class Callback(Part, kw_only=True):
    """A request that the emulator makes, such as a webhook."""

    method: Method = "POST"
    url: Annotated[
        str,
        about(scope="request", rule=field_rules.http_url, accept=field_rules.trimmed, min_length=1),
    ]
    headers: ReplyHeaders = []
    body: Body | None = None
    timeout_ms: Timeout = 10_000
    tls: Annotated[Tls, about("as an http node's tls", shown="object")] | None = None


class FollowUp(Part, kw_only=True):
    """Done `after_ms` after the rule's reply. Each protocol but HTTP adds its own `send`."""

    after_ms: After = 0
    http: Callback | None = None

    def faults(self) -> Iterator[Problem]:
        if (self.http is None) == (getattr(self, "send", None) is None):
            yield problem("emulator.follow_up" if hasattr(self, "send") else "node.required").at(
                field="http"
            )


class Periodic(Part, kw_only=True):
    """Sent every `ms`, unasked. Each protocol adds its own `send`."""

    ms: Annotated[int, about(ge=1, le=3_600_000)]
    when: Annotated[list[StateCondition], about(max_length=16)] = []


class ServerTls(Part):
    """true makes a certificate, and the start returns its authority as `ca`."""

    cert: Pem = ""
    key: Pem = ""
    client_ca: Annotated[Pem, about("PEM text: clients must show a certificate from it")] = ""
    cert_file: File | None = None
    key_file: File | None = None
    client_ca_file: File | None = None
    hosts: Annotated[
        list[Annotated[str, about(scope="params", rule=field_rules.host)]],
        about("more names for the certificate that is made", max_length=64),
    ] = []

    def faults(self) -> Iterator[Problem]:
        yield from text_or_file_faults(self, "cert", "key", "client_ca")
        if bool(self.pem("cert")) != bool(self.pem("key")):
            yield problem("node.required", field="key" if self.pem("cert") else "cert")

    def pem(self, name: str) -> bytes:
        """`cert`, `key` or `client_ca`, whether it was given as text or as a file."""
        file: File | None = getattr(self, f"{name}_file")
        return file.content if file else str(getattr(self, name)).encode()


def switched(value: Any) -> Any:
    """Read a switch in place of an object: `true` means its defaults, and `false` means off."""
    word = str(value).strip().lower() if isinstance(value, bool | str) else ""
    return {"true": {}, "false": None}.get(word, value)


class BaseEmulator(Part, kw_only=True, tag_field="protocol"):
    """What every emulator has."""

    templated = True

    name: Annotated[str, about(max_length=200)] = ""
    bind: Annotated[Bind, about("IP:port; port 0 picks one", scope="params", rule=field_rules.bind)]
    outage: Outage | None = None
    state: Annotated[dict[str, Any], about("its values at the start", max_length=4096)] = {}

    @property
    def protocol(self) -> str:
        """The document's `protocol` key, such as `http`."""
        return str(self.__struct_config__.tag)

    def numbered_rules(self) -> Sequence[Part]:
        """The emulator's rules, in the order in which exchanges number them and `hits` counts
        them."""
        return getattr(self, "rules", ())


class StreamEmulator(BaseEmulator, kw_only=True):
    """An emulator that accepts connections."""

    tls: Annotated[ServerTls, about(accept=switched)] | None = None
