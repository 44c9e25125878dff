"""The document of the OSC device."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from signallab.documents import field_rules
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
from signallab.documents.fields import Part, about
from signallab.problems import Problem, problem
from signallab.protocols.osc.parts import OscArg, Transport, osc_rule, typed_osc_arg
from signallab.protocols.udp.emulator import PeriodicTo, ReplyTo
from signallab.templating.matching import Op


# A condition on one argument of an incoming OSC message, which must hold for a rule to match.
class RuleArgTest(Part, kw_only=True):
    index: Annotated[int, about("from 0", ge=0, le=1023)]
    op: Op = "eq"
    value: RuleValue = ""


# An argument of an OSC message that the device sends. Its value may be a template.
class ReplyArg(OscArg):
    value: Annotated[Any, about("read as its type", scope="request", rule=osc_rule)] = None


# An OSC message that the device sends: as a reply, as a follow-up or periodically.
class OscAnswer(Part):
    address: Annotated[str, about(scope="request", rule=field_rules.osc_address)]
    args: Annotated[
        list[Annotated[ReplyArg, about(accept=typed_osc_arg)]], about(max_length=1024)
    ] = []


# What an OSC rule does some time after its reply, such as sending another message.
class OscFollowUp(FollowUp):
    send: OscAnswer | None = None


# An OSC message that the device sends unasked, at a fixed interval.
class OscPeriodic(Periodic, kw_only=True):
    send: OscAnswer
    to: PeriodicTo = ""


# Matches OSC messages by address pattern and arguments, and says how to answer them.
class OscRule(DeviceRule):
    address: Annotated[str, about("a pattern", scope="params", rule=field_rules.osc_pattern)]
    args: Annotated[list[RuleArgTest], about(max_length=16)] = []
    reply: OscAnswer | None = None
    to: ReplyTo = ""
    then: Annotated[list[OscFollowUp], about(max_length=MAX_FOLLOW_UPS)] = []


class OscEmulator(BaseEmulator, tag="osc"):
    """`request` has address, args, from; and time_tag or pattern if it was sent with one."""

    #: OSC over TCP has no TLS, but shares the code of the stream emulators, which reads this.
    tls: ClassVar[None] = None

    rules: Annotated[list[OscRule], about(max_length=MAX_RULES)] = []
    every: Annotated[list[OscPeriodic], about(max_length=MAX_PERIODIC)] = []
    transport: Transport = "udp"

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.transport == "udp":
            return
        for key in ("rules", "every"):
            if any(entry.to.strip() for entry in getattr(self, key)):
                yield problem("osc.reply_to", field=key)
