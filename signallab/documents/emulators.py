"""The emulator document. The first rule that matches answers."""

from typing import Annotated, Any, Literal

from signallab.documents import forms
from signallab.documents.fields import Part, about
from signallab.documents.messages import (
    Bind,
    HexPayload,
    Method,
    OscArg,
    Pause,
    Qos,
    TextPayload,
    osc_form,
    typed_osc_arg,
)
from signallab.matching import Mode, Op

MAX_BODY = 256 * 1024
MAX_RULES = 64

DownFault = Literal["unavailable", "reset", "timeout"]
Body = Annotated[str, about(sees="request", accept=forms.json_as_text, max_length=MAX_BODY)]
RulePattern = Annotated[str, about(sees="params", form=forms.pattern)]
RuleValue = Annotated[str, about(sees="params", form=forms.expected)]
ReplyTo = Annotated[str, about("default: the sender", sees="params", form=forms.optional_target)]


class Outage(Part):
    """Alternates from the start."""

    up_ms: Annotated[int, about(ge=10, le=3_600_000)]
    down_ms: Annotated[int, about(ge=10, le=3_600_000)]
    fault: DownFault = "unavailable"


class Delayed(Part, kw_only=True):
    delay_ms: Pause = 0
    jitter_ms: Pause = 0


class Response(Delayed):
    status: Annotated[int, about(ge=100, le=599)] = 200
    headers: Annotated[
        list[
            tuple[
                Annotated[str, about(sees="request", form=forms.header_name)],
                Annotated[str, about(sees="request", form=forms.header_value)],
            ]
        ],
        about(accept=forms.pairs, max_length=32),
    ] = []
    body: Body = ""
    fault: Literal["none", "timeout", "reset", "malformed"] = "none"
    weight: Annotated[float, about(ge=0, le=1_000_000)] = 1


class RouteCondition(Part, kw_only=True):
    on: Literal["header", "query", "body", "json"]
    name: Annotated[str, about(sees="params", form=forms.condition_name)] = ""
    op: Op = "eq"
    value: RuleValue = ""


class Route(Part, kw_only=True):
    method: Method = "ANY"
    path: Annotated[
        str,
        about(":name takes a segment, a final * the rest", sees="params", form=forms.route_path),
    ]
    when: Annotated[list[RouteCondition], about(max_length=16)] = []
    order: Literal["sequence", "cycle", "random"] = "sequence"
    responses: Annotated[list[Response], about(min_length=1, max_length=16)]


class RuleArgTest(Part, kw_only=True):
    index: Annotated[int, about("from 0", ge=0, le=1023)]
    op: Op = "eq"
    value: RuleValue = ""


class ReplyArg(OscArg):
    value: Annotated[Any, about("read as its type", sees="request", form=osc_form)] = None


class OscAnswer(Part):
    address: Annotated[str, about(sees="request", form=forms.osc_address)]
    args: Annotated[
        list[Annotated[ReplyArg, about(accept=typed_osc_arg)]], about(max_length=1024)
    ] = []


class OscRule(Delayed):
    address: Annotated[str, about("a pattern", sees="params", form=forms.osc_pattern)]
    args: Annotated[list[RuleArgTest], about(max_length=16)] = []
    reply: OscAnswer | None = None
    to: ReplyTo = ""


class PayloadRule(Delayed):
    mode: Mode = "any"
    pattern: RulePattern = ""
    reply: TextPayload | HexPayload | None = None


class UdpRule(PayloadRule):
    to: ReplyTo = ""


class TcpRule(PayloadRule):
    close: bool = False


class Retained(Part):
    topic: Annotated[str, about(sees="params", form=forms.topic)]
    payload: Annotated[
        str, about(sees="params", accept=forms.json_as_text, max_length=MAX_BODY)
    ] = ""
    qos: Qos = 0


class MqttAnswer(Part):
    topic: Annotated[str, about(sees="request", form=forms.topic)]
    payload: Body = ""
    qos: Qos = 0
    retain: bool = False


class MqttRule(Delayed):
    topic: Annotated[str, about("a filter", sees="params", form=forms.topic_filter)]
    mode: Mode = "any"
    pattern: RulePattern = ""
    reply: MqttAnswer | None = None


class BaseEmulator(Part, kw_only=True, tag_field="protocol"):
    name: Annotated[str, about(max_length=200)] = ""
    bind: Annotated[Bind, about("IP:port; port 0 picks one", sees="params", form=forms.bind)]
    outage: Outage | None = None

    @property
    def protocol(self) -> str:
        return str(self.__struct_config__.tag)


class HttpEmulator(BaseEmulator, tag="http"):
    """`request` has method, path, params, query, headers, body, json, from."""

    routes: Annotated[list[Route], about(max_length=MAX_RULES)] = []
    fallback: Annotated[Response, about("default: 404")] | None = None


class OscEmulator(BaseEmulator, tag="osc"):
    """`request` has address, args, from."""

    rules: Annotated[list[OscRule], about(max_length=MAX_RULES)] = []


class UdpEmulator(BaseEmulator, tag="udp"):
    """`request` has text, match, hex, bytes, from."""

    rules: Annotated[list[UdpRule], about(max_length=MAX_RULES)] = []


class TcpEmulator(BaseEmulator, tag="tcp"):
    """`request` has text, match, hex, bytes, from."""

    rules: Annotated[list[TcpRule], about(max_length=MAX_RULES)] = []
    greeting: Annotated[str, about(sees="params", max_length=MAX_BODY)] = ""
    delimiter: Literal["lf", "crlf", "cr", "none"] = "lf"


class MqttEmulator(BaseEmulator, tag="mqtt"):
    """3.1.1. `request` has topic, levels, payload, json, match, qos, retain, client, from."""

    username: Annotated[str, about("empty: anyone", sees="params")] = ""
    password: Annotated[str, about(sees="params")] = ""
    retained: Annotated[list[Retained], about(max_length=64)] = []
    rules: Annotated[list[MqttRule], about(max_length=MAX_RULES)] = []


Emulator = HttpEmulator | OscEmulator | UdpEmulator | TcpEmulator | MqttEmulator
