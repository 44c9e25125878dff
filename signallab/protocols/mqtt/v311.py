"""The packets of MQTT 3.1.1 that `codec` leaves to amqtt."""

import struct
from collections.abc import Coroutine
from typing import Any, TypeVar, cast

from amqtt import mqtt
from amqtt.adapters import BufferReader
from amqtt.codecs_amqtt import decode_data_with_length
from amqtt.errors import AMQTTError, CodecError, MQTTError, NoDataError
from amqtt.mqtt.connect import ConnectPayload, ConnectVariableHeader

from signallab.protocols.mqtt.packets import (
    FIRST_FAILURE,
    RETURN_CODES,
    V311,
    Connack,
    Connect,
    ControlPacket,
    Filter,
    Publish,
    Reason,
    Suback,
    Subscribe,
    Unsuback,
    Unsubscribe,
    Violation,
)

T = TypeVar("T")

_REASONS = {code: reason for reason, code in RETURN_CODES.items()}
_MALFORMED = (AMQTTError, CodecError, MQTTError, NoDataError, struct.error, UnicodeDecodeError)


def read(frame: bytes, body_at: int) -> ControlPacket:
    """One whole packet."""
    header = mqtt.MQTTFixedHeader(frame[0] >> 4, frame[0] & 15, len(frame) - body_at)
    body = BufferReader(frame[body_at:])
    try:
        if header.packet_type == mqtt.CONNECT:
            return finished(_read_connect(body, header))
        theirs = finished(mqtt.packet_class(header).from_stream(body, header))
        # amqtt accepts missing fields, extra bytes and broken UTF-8. Such a packet differs when it
        # is written back.
        if theirs.to_bytes() != frame:
            raise Violation("A packet's fields do not fit its length, or are not UTF-8")
    except _MALFORMED as error:
        raise Violation(f"A malformed packet of type {header.packet_type}") from error
    return _ours(theirs)


def write(packet: ControlPacket) -> bytes:
    """A packet's bytes."""
    match packet:
        case Connect():
            theirs = _connect(packet)
        case Connack():
            code = RETURN_CODES.get(packet.reason, RETURN_CODES[Reason.SERVER_UNAVAILABLE])
            theirs = mqtt.ConnackPacket.build(packet.session_present, code)
        case Subscribe():
            filters = [(each.text, each.qos) for each in packet.filters]
            theirs = mqtt.SubscribePacket.build(filters, packet.packet_id)
        case Suback():
            codes = [min(reason, FIRST_FAILURE) for reason in packet.reasons]
            theirs = mqtt.SubackPacket.build(packet.packet_id, codes)
        case Unsubscribe():
            theirs = mqtt.UnsubscribePacket.build(packet.filters, packet.packet_id)
        case Unsuback():
            theirs = mqtt.UnsubackPacket.build(packet.packet_id)
        case _:
            theirs = mqtt.DisconnectPacket()
    return bytes(theirs.to_bytes())


def finished(reading: Coroutine[Any, Any, T]) -> T:
    """Run one of amqtt's reading coroutines. On a full buffer it never waits, so needs no loop."""
    try:
        reading.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("amqtt waited for a buffer")


async def _read_connect(body: BufferReader, fixed: Any) -> Connect:
    """Field by field, because amqtt's own reader takes a password for text."""
    header = await ConnectVariableHeader.from_stream(body, fixed)
    client_id = (await decode_data_with_length(body)).decode()
    connect = Connect(V311, client_id, header.clean_session_flag, header.keep_alive)
    if header.will_flag:
        topic = (await decode_data_with_length(body)).decode()
        payload = await decode_data_with_length(body)
        connect.will = Publish(topic, payload, header.will_qos, header.will_retain_flag)
    if header.username_flag:
        connect.username = (await decode_data_with_length(body)).decode()
    if header.password_flag:
        connect.password = await decode_data_with_length(body)
    if await body.read():
        raise Violation("A CONNECT is longer than its fields")
    return connect


def _ours(theirs: Any) -> ControlPacket:
    header, payload = theirs.variable_header, theirs.payload
    match theirs.fixed_header.packet_type:
        case mqtt.CONNACK if header.return_code in _REASONS:
            return Connack(_REASONS[header.return_code], bool(header.session_parent))
        case mqtt.SUBSCRIBE if all(qos <= 2 for _, qos in payload.topics):
            return Subscribe(header.packet_id, [Filter(*each) for each in payload.topics])
        case mqtt.SUBACK if set(payload.return_codes) <= {0, 1, 2, FIRST_FAILURE}:
            return Suback(header.packet_id, payload.return_codes)
        case mqtt.UNSUBSCRIBE:
            return Unsubscribe(header.packet_id, payload.topics)
        case mqtt.UNSUBACK:
            return Unsuback(header.packet_id)
    raise Violation(f"A malformed packet of type {theirs.fixed_header.packet_type}")


def _connect(connect: Connect) -> Any:
    header = ConnectVariableHeader(keep_alive=connect.keep_alive_s)
    header.clean_session_flag = connect.clean
    header.username_flag = connect.username is not None
    header.password_flag = connect.password is not None
    payload = ConnectPayload(connect.client_id, username=connect.username)
    if connect.password is not None:
        payload.password = connect.password.decode()
    if connect.will:
        header.will_flag = True
        header.will_qos, header.will_retain_flag = connect.will.qos, connect.will.retain
        payload.will_topic, payload.will_message = connect.will.topic, connect.will.payload
    return mqtt.ConnectPacket(variable_header=header, payload=payload)
