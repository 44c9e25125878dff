"""The broker's decisions: who has a session, who gets a message, and what is retained. No I/O."""

import math
from collections import OrderedDict
from collections.abc import Callable

from signallab.documents import field_rules
from signallab.errors import LabError
from signallab.protocols.mqtt.codec import encode_publish
from signallab.protocols.mqtt.packets import Filter, Publish, Reason, Violation
from signallab.protocols.mqtt.topics import TopicTree, split_shared
from workers.protocols.mqtt.emulator.sessions import (
    ENTRY_BYTES,
    BrokerSession,
    BrokerSubscription,
    Held,
    Holdings,
    size_of,
)

MAX_FILTERS = 10_000
MAX_RETAINED = 100_000
MAX_RETAINED_BYTES = 256 * 2**20
#: Sessions of clients that are away. Beyond this, the one that left first is forgotten.
MAX_AWAY = 100_000
#: Of a filter or a retained topic, as in mosquitto.
MAX_LEVELS = 200
#: About what one level takes in a `TopicTree`.
_LEVEL_BYTES = 256


class Audience:
    """Who subscribes to one filter. Of each shared group only one member gets a message."""

    __slots__ = ("each", "groups")

    def __init__(self) -> None:
        self.each: dict[BrokerSession, BrokerSubscription] = {}
        self.groups: dict[str, OrderedDict[BrokerSession, BrokerSubscription]] = {}


class EmulatedBroker:
    """Sessions, subscriptions and retained messages. `on_will` is called when a will is due."""

    def __init__(
        self, clock: Callable[[], float], on_will: Callable[[BrokerSession, Publish], None]
    ) -> None:
        self.holdings = Holdings(clock)
        self._clock = clock
        self._on_will = on_will
        self._sessions: dict[str, BrokerSession] = {}
        self._away: OrderedDict[str, BrokerSession] = OrderedDict()
        #: When `sweep` next has something to do.
        self._due_at = math.inf
        self._audiences: TopicTree[Audience] = TopicTree()
        self._retained: TopicTree[Held] = TopicTree()
        self._retained_count = self._retained_bytes = 0

    def join(self, client_id: str, *, clean: bool) -> tuple[BrokerSession, bool]:
        """The session for a client that has logged in, and whether it was there before."""
        earlier = self._sessions.get(client_id)
        if earlier and earlier.connection:
            earlier.connection.dismiss(Reason.SESSION_TAKEN_OVER)
        if client_id in self._away:
            self._settle(self._away[client_id], self._clock())
        if clean and client_id in self._away:
            self._end(self._away[client_id])
        is_present = self._away.pop(client_id, None) is not None
        if not is_present:
            self._sessions[client_id] = BrokerSession(client_id, self.holdings)
        return self._sessions[client_id], is_present

    def leave(self, session: BrokerSession) -> None:
        """A session's connection has ended."""
        session.connection, session.left_at = None, self._clock()
        self._away[session.client_id] = session
        self._settle(session, session.left_at)
        if len(self._away) > MAX_AWAY:
            self._end(next(iter(self._away.values())))

    def sweep(self) -> None:
        """Publish the delayed wills that are due, and forget the sessions that have expired."""
        now = self._clock()
        if now >= self._due_at:
            self._due_at = math.inf
            for session in list(self._away.values()):
                self._settle(session, now)

    def route(self, message: Publish, sender: BrokerSession | None = None) -> bool:
        """Deliver a message, and say whether anybody subscribes to it. A hot path."""
        audiences = self._audiences.match(message.topic)
        if len(audiences) == 1 and not audiences[0].groups:
            return self._fan_out(message, audiences[0], sender)
        # A client whose filters overlap gets one copy.
        matched: dict[BrokerSession, list[BrokerSubscription]] = {}
        is_shared = False
        for audience in audiences:
            for session, subscription in audience.each.items():
                if not (subscription.options.no_local and session is sender):
                    matched.setdefault(session, []).append(subscription)
            for group in audience.groups.values():
                is_shared = True
                self._deliver(message, [_next_of(group)])
        for subscriptions in matched.values():
            self._deliver(message, subscriptions)
        return is_shared or bool(matched)

    def retain(self, message: Publish) -> None:
        """Keep a message for later subscribers. An empty one clears its topic."""
        earlier = self._retained.get(message.topic)
        count = self._retained_count - bool(earlier)
        size = self._retained_bytes - (earlier.cost if earlier else 0)
        if message.payload:
            levels = message.topic.count("/") + 1
            cost = size_of(message) + levels * _LEVEL_BYTES
            count, size = count + 1, size + cost
            if count > MAX_RETAINED or size > MAX_RETAINED_BYTES or levels > MAX_LEVELS:
                raise LabError("emulator.retained_full")
            self._retained.put(message.topic, Held(message, cost, self._expiry_of(message)))
        else:
            self._retained.pop(message.topic)
        self._retained_count, self._retained_bytes = count, size

    def subscribe(
        self, session: BrokerSession, filters: list[Filter], identifier: int | None
    ) -> tuple[list[int], TopicTree[BrokerSubscription]]:
        """Returns each filter's reason code, and the subscriptions to pass to `send_retained`."""
        for options in filters:
            check_filter(options.text)
            if options.no_local and split_shared(options.text)[0]:
                raise Violation("A shared subscription has No Local", Reason.PROTOCOL_ERROR)
        reasons: list[int] = []
        owed: TopicTree[BrokerSubscription] = TopicTree()
        for options in filters:
            is_new = options.text not in session.subscriptions
            if is_new and len(session.subscriptions) == MAX_FILTERS:
                reasons.append(Reason.QUOTA_EXCEEDED)
                continue
            reasons.append(options.qos)
            subscription = BrokerSubscription(session, options, identifier)
            session.subscriptions[options.text] = subscription
            group, text = split_shared(options.text)
            audience = self._audiences.get(text) or Audience()
            self._audiences.put(text, audience)
            if group:
                audience.groups.setdefault(group, OrderedDict())[session] = subscription
                continue
            audience.each[session] = subscription
            if options.retain_handling == 0 or (options.retain_handling == 1 and is_new):
                owed.put(text, subscription)
        return reasons, owed

    def send_retained(self, subscriptions: TopicTree[BrokerSubscription]) -> None:
        now = self._clock()
        for subscription, exchange in subscriptions.match_all(self._retained):
            if exchange.expires_at > now:
                copy = _copy_for(exchange.message, [subscription])
                copy.retain = True
                # The payload is stored anyway, so it does not count against the subscriber's limit.
                subscription.session.deliver(Held(copy, ENTRY_BYTES, exchange.expires_at))

    def unsubscribe(self, session: BrokerSession, topic_filter: str) -> Reason:
        if session.subscriptions.pop(topic_filter, None) is None:
            return Reason.NO_SUBSCRIPTION_EXISTED
        group, text = split_shared(topic_filter)
        audience = self._audiences.get(text)
        assert audience
        del (audience.groups[group] if group else audience.each)[session]
        if group and not audience.groups[group]:
            del audience.groups[group]
        if not audience.each and not audience.groups:
            self._audiences.pop(text)
        return Reason.SUCCESS

    def _fan_out(self, message: Publish, audience: Audience, sender: BrokerSession | None) -> bool:
        """The usual case, in which one filter matches.

        A plain QoS 0 message is encoded only once.
        """
        frames: dict[int, bytes] = {}
        is_plain = not message.retain and not message.properties
        has_matched = False
        for session, subscription in audience.each.items():
            options, connection = subscription.options, session.connection
            if options.no_local and session is sender:
                continue
            has_matched = True
            is_ready = connection is not None and connection.has_room and not session.waiting
            needs_copy = (message.qos and options.qos) or subscription.identifier
            if connection and is_ready and is_plain and not needs_copy:
                if connection.version not in frames:
                    plain = Publish(message.topic, message.payload)
                    frames[connection.version] = encode_publish(plain, connection.version)
                if len(frames[connection.version]) <= connection.max_packet_size:
                    connection.send(frames[connection.version])
                    continue
            self._deliver(message, [subscription])
        return has_matched

    def _deliver(self, message: Publish, subscriptions: list[BrokerSubscription]) -> None:
        copy, cost = _copy_for(message, subscriptions), size_of(message) + ENTRY_BYTES
        subscriptions[0].session.deliver(Held(copy, cost, self._expiry_of(message)))

    def _expiry_of(self, message: Publish) -> float:
        if message.properties and "message_expiry_interval" in message.properties:
            return self._clock() + float(message.properties["message_expiry_interval"])
        return math.inf

    def _settle(self, session: BrokerSession, now: float) -> None:
        """Expire an absent client's session or publish its will if due, and set `_due_at`."""
        ends_at = session.left_at + session.expiry_s
        if now >= ends_at:
            self._end(session)
            return
        self._due_at = min(self._due_at, ends_at)
        if session.will:
            delay_s = (session.will.properties or {}).get("will_delay_interval", 0)
            if now >= session.left_at + delay_s:
                self._publish_will(session)
            else:
                self._due_at = min(self._due_at, session.left_at + delay_s)

    def _end(self, session: BrokerSession) -> None:
        del self._away[session.client_id], self._sessions[session.client_id]
        for topic_filter in list(session.subscriptions):
            self.unsubscribe(session, topic_filter)
        session.end()
        self._publish_will(session)

    def _publish_will(self, session: BrokerSession) -> None:
        will, session.will = session.will, None
        if will:
            if will.properties:
                will.properties.pop("will_delay_interval", None)
            self._on_will(session, will)


def check_filter(topic_filter: str) -> None:
    """Raises `Violation` for what a client may not subscribe to."""
    group, text = split_shared(topic_filter)
    try:
        field_rules.topic_filter(text, None)
        if group is not None:
            field_rules.topic(group, None)
    except LabError:
        raise Violation("A malformed topic filter", Reason.TOPIC_FILTER_INVALID) from None
    if text.count("/") >= MAX_LEVELS:
        raise Violation(f"A filter has over {MAX_LEVELS} levels", Reason.TOPIC_FILTER_INVALID)


def _next_of(group: OrderedDict[BrokerSession, BrokerSubscription]) -> BrokerSubscription:
    """The members of a shared group take turns. Absent ones are skipped, unless all are absent."""
    first = next(iter(group))
    for _ in range(len(group)):
        session = next(iter(group))
        group.move_to_end(session)
        if session.connection:
            return group[session]
    group.move_to_end(first)
    return group[first]


def _copy_for(message: Publish, subscriptions: list[BrokerSubscription]) -> Publish:
    """A message as it goes to the one client that has these matching subscriptions."""
    granted, keeps_flag, identifiers = 0, False, []
    for each in subscriptions:
        granted = max(granted, each.options.qos)
        keeps_flag |= each.options.retain_as_published
        if each.identifier:
            identifiers.append(each.identifier)
    properties = message.properties
    if identifiers:
        properties = (properties or {}) | {"subscription_ids": identifiers}
    qos, retain = min(message.qos, granted), message.retain and keeps_flag
    return Publish(message.topic, message.payload, qos, retain, properties)
