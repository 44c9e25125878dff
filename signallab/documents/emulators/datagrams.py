"""The documents of the OSC and UDP devices."""

from typing import Annotated, Any

from signallab.documents import forms
from signallab.documents.emulators.base import (
    MAX_FOLLOW_UPS,
    MAX_PERIODIC,
    MAX_RULES,
    BaseEmulator,
    DeviceRule,
    FollowUp,
    Periodic,
    RuleValue,
)
from signallab.documents.emulators.payloads import PayloadPeriodic, PayloadRule
from signallab.documents.fields import Part, about
from signallab.documents.messages import OscArg, osc_form, typed_osc_arg
from signallab.matching import Op

ReplyTo = Annotated[str, about("default: the sender", sees="params", form=forms.optional_target)]
PeriodicTo = Annotated[
    str, about("default: the latest sender", sees="params", form=forms.optional_target)
]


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


class OscFollowUp(FollowUp):
    send: OscAnswer | None = None


class OscPeriodic(Periodic, kw_only=True):
    send: OscAnswer
    to: PeriodicTo = ""


class OscRule(DeviceRule):
    address: Annotated[str, about("a pattern", sees="params", form=forms.osc_pattern)]
    args: Annotated[list[RuleArgTest], about(max_length=16)] = []
    reply: OscAnswer | None = None
    to: ReplyTo = ""
    then: Annotated[list[OscFollowUp], about(max_length=MAX_FOLLOW_UPS)] = []


class UdpPeriodic(PayloadPeriodic, kw_only=True):
    to: PeriodicTo = ""


class UdpRule(PayloadRule):
    to: ReplyTo = ""


class OscEmulator(BaseEmulator, tag="osc"):
    """`request` has address, args, from."""

    rules: Annotated[list[OscRule], about(max_length=MAX_RULES)] = []
    every: Annotated[list[OscPeriodic], about(max_length=MAX_PERIODIC)] = []


class UdpEmulator(BaseEmulator, tag="udp"):
    """`request` has text, match, hex, bytes, from."""

    rules: Annotated[list[UdpRule], about(max_length=MAX_RULES)] = []
    every: Annotated[list[UdpPeriodic], about(max_length=MAX_PERIODIC)] = []
