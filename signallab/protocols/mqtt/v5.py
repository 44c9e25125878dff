"""The packets of MQTT 5 that `codec` leaves to the mqtt5 library."""

from typing import Any

import mqtt5

from signallab.protocols.mqtt.packets import (
    V5,
    Ack,
    Connack,
    Connect,
    ControlPacket,
    Disconnect,
    Filter,
    Properties,
    Puback,
    Pubcomp,
    Publish,
    Pubrec,
    Pubrel,
    Reason,
    Suback,
    Subscribe,
    Unsuback,
    Unsubscribe,
    Violation,
)

_QOS = [mqtt5.QoS(level) for level in range(3)]
#: For each packet that answers another, the library's class and that of its reason codes.
_ANSWERS: dict[type[ControlPacket], tuple[Any, Any]] = {
    Puback: (mqtt5.PubAckPacket, mqtt5.PubAckReasonCode),
    Pubrec: (mqtt5.PubRecPacket, mqtt5.PubRecReasonCode),
    Pubrel: (mqtt5.PubRelPacket, mqtt5.PubRelReasonCode),
    Pubcomp: (mqtt5.PubCompPacket, mqtt5.PubCompReasonCode),
    Suback: (mqtt5.SubAckPacket, mqtt5.SubAckReasonCode),
    Unsuback: (mqtt5.UnsubAckPacket, mqtt5.UnsubAckReasonCode),
}
_OUR_ANSWERS: dict[type, Any] = {theirs: ours for ours, (theirs, _) in _ANSWERS.items()}

_OF_MESSAGES = (
    "payload_format_indicator message_expiry_interval content_type response_topic correlation_data"
)
_OF_CONNECT = (
    "session_expiry_interval authentication_method authentication_data request_problem_info "
    "request_response_info receive_max topic_alias_max max_packet_size"
)
_OF_CONNACK = (
    "session_expiry_interval assigned_client_id server_keep_alive response_info server_reference "
    "reason_str receive_max topic_alias_max retain_available max_packet_size "
    "wildcard_subscription_available subscription_id_available shared_subscription_available"
)


def _defaults(blank: Any, names: str) -> tuple[type, Properties]:
    return type(blank), {name: getattr(blank, name) for name in [*names.split(), "user_properties"]}


#: The library gives an absent property its default, which a blank packet shows.
_DEFAULTS = dict(
    (
        _defaults(mqtt5.PublishPacket("a", b""), f"{_OF_MESSAGES} subscription_ids topic_alias"),
        _defaults(mqtt5.Will("a"), f"{_OF_MESSAGES} will_delay_interval"),
        _defaults(mqtt5.ConnectPacket(""), _OF_CONNECT),
        _defaults(mqtt5.ConnAckPacket(), _OF_CONNACK),
        _defaults(mqtt5.SubscribePacket(1, [mqtt5.TopicFilter("a")]), "subscription_id"),
        _defaults(mqtt5.UnsubscribePacket(1, ["a"]), ""),
        _defaults(mqtt5.DisconnectPacket(), "session_expiry_interval server_reference reason_str"),
    )
)
_ANSWER_DEFAULTS = _defaults(mqtt5.PubAckPacket(1), "reason_str")[1]


def read(frame: bytes, body_at: int) -> ControlPacket:
    """One whole packet."""
    try:
        theirs, _ = mqtt5.read(memoryview(frame))
    except (ValueError, IndexError) as error:
        raise Violation(f"A malformed packet of type {frame[0] >> 4}: {error}") from error
    except BaseException as error:
        # On broken UTF-8 the library panics, with an error class that cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise Violation("A packet has text that is not UTF-8") from None
    return _ours(theirs)


def write(packet: ControlPacket) -> bytes:
    """A packet's bytes."""
    data: bytes = _theirs(packet).write()
    return data


def _properties(theirs: Any) -> Properties:
    defaults = _DEFAULTS.get(type(theirs), _ANSWER_DEFAULTS)
    return {
        name: getattr(theirs, name)
        for name, default in defaults.items()
        if getattr(theirs, name) != default
    }


def _message(theirs: mqtt5.PublishPacket | mqtt5.Will) -> Publish:
    properties = _properties(theirs) or None
    if properties and set(properties.get("response_topic", "")) & set("+#\0"):
        raise Violation("A response topic has a wildcard or a null", Reason.PROTOCOL_ERROR)
    return Publish(theirs.topic, theirs.payload or b"", int(theirs.qos), theirs.retain, properties)


def _ours(theirs: Any) -> ControlPacket:
    match theirs:
        case mqtt5.PublishPacket():
            message = _message(theirs)
            message.packet_id, message.duplicate = theirs.packet_id or 0, theirs.duplicate
            return message
        case mqtt5.ConnectPacket():
            return Connect(
                V5,
                theirs.client_id,
                theirs.clean_start,
                theirs.keep_alive,
                theirs.username,
                theirs.password,
                _message(theirs.will) if theirs.will else None,
                _properties(theirs),
            )
        case mqtt5.ConnAckPacket():
            properties = _properties(theirs)
            if int(theirs.max_qos) < 2:
                properties["max_qos"] = int(theirs.max_qos)
            return Connack(int(theirs.reason_code), theirs.session_present, properties)
        case mqtt5.SubscribePacket():
            filters = [_filter(each) for each in theirs.topic_filters]
            return Subscribe(theirs.packet_id, filters, _properties(theirs))
        case mqtt5.UnsubscribePacket():
            return Unsubscribe(theirs.packet_id, theirs.patterns, _properties(theirs))
        case mqtt5.DisconnectPacket():
            return Disconnect(int(theirs.reason_code), _properties(theirs))
    kind = _OUR_ANSWERS.get(type(theirs))
    if kind is None:
        raise Violation(f"An unexpected {type(theirs).__name__}", Reason.PROTOCOL_ERROR)
    has_several = kind in (Suback, Unsuback)
    reasons = (
        [int(each) for each in theirs.reason_codes] if has_several else int(theirs.reason_code)
    )
    answer: ControlPacket = kind(theirs.packet_id, reasons, _properties(theirs))
    return answer


def _filter(theirs: mqtt5.TopicFilter) -> Filter:
    return Filter(
        theirs.pattern,
        int(theirs.max_qos),
        theirs.no_local,
        theirs.retain_as_published,
        int(theirs.retain_handling),
    )


def _theirs(packet: ControlPacket) -> Any:
    match packet:
        case Publish():
            return mqtt5.PublishPacket(
                packet.topic,
                packet.payload,
                qos=_QOS[packet.qos],
                retain=packet.retain,
                packet_id=packet.packet_id if packet.qos else None,
                duplicate=packet.duplicate,
                **packet.properties or {},
            )
        case Ack():
            kind, codes = _ANSWERS[type(packet)]
            properties = packet.properties or {}
            return kind(packet.packet_id, reason_code=codes(int(packet.reason)), **properties)
        case Suback() | Unsuback():
            kind, codes = _ANSWERS[type(packet)]
            reasons = [codes(int(each)) for each in packet.reasons]
            return kind(packet.packet_id, reasons, **packet.properties)
        case Connect():
            return mqtt5.ConnectPacket(
                packet.client_id,
                username=packet.username,
                password=packet.password,
                clean_start=packet.clean,
                will=_their_will(packet.will) if packet.will else None,
                keep_alive=packet.keep_alive_s,
                **packet.properties,
            )
        case Connack():
            properties = packet.properties | {"max_qos": _QOS[packet.properties.get("max_qos", 2)]}
            return mqtt5.ConnAckPacket(
                session_present=packet.session_present,
                reason_code=mqtt5.ConnAckReasonCode(int(packet.reason)),
                **properties,
            )
        case Subscribe():
            filters = [_their_filter(each) for each in packet.filters]
            return mqtt5.SubscribePacket(packet.packet_id, filters, **packet.properties)
        case Unsubscribe():
            return mqtt5.UnsubscribePacket(packet.packet_id, packet.filters, **packet.properties)
    assert isinstance(packet, Disconnect)
    reason = mqtt5.DisconnectReasonCode(int(packet.reason))
    return mqtt5.DisconnectPacket(reason_code=reason, **packet.properties)


def _their_will(will: Publish) -> mqtt5.Will:
    options: Properties = {"qos": _QOS[will.qos], "retain": will.retain, **(will.properties or {})}
    return mqtt5.Will(will.topic, payload=will.payload, **options)


def _their_filter(ours: Filter) -> mqtt5.TopicFilter:
    return mqtt5.TopicFilter(
        ours.text,
        max_qos=_QOS[ours.qos],
        no_local=ours.no_local,
        retain_as_published=ours.retain_as_published,
        retain_handling=mqtt5.RetainHandling(ours.retain_handling),
    )
