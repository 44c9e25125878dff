"""MQTT: a request is a PUBLISH, answered by PUBACK or PUBCOMP, and at QoS 0 by nothing."""

from msgspec.structs import replace

from signallab.documents.rendering import renderer
from signallab.problems import problem
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.protocols.mqtt.packets import Publish
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.templating import Scope
from signallab.text import cut
from workers.engine.answers import Answer
from workers.engine.context import Context
from workers.engine.driver import Batcher, Driver
from workers.engine.endpoints import packed
from workers.engine.user import Outgoing, Tracer, User
from workers.protocols.mqtt.channel import (
    ACKNOWLEDGED_S,
    Acknowledgement,
    BrokerEndpoint,
    MqttChannel,
)
from workers.protocols.mqtt.publishers import Publishers
from workers.protocols.mqtt.session import message_of
from workers.protocols.mqtt.stamps import Stamper

#: The fields that say who a client is, rather than where it connects.
LOGIN_FIELDS = ("client_id", "username", "password", "will")


class MqttDriver(Driver):
    """Turns an `mqtt` node into PUBLISH packets, and gives each user its login.

    Under load a user keeps its connection. Run once, each message has one of its own.
    """

    endpoint_fields = ("host", "port", "url", "tls")

    def __init__(self, node: Mqtt, context: Context) -> None:
        super().__init__(node, context)
        self._written = node

    def prepare(self) -> None:
        plan = self.context.plan
        self.timeout_s = ACKNOWLEDGED_S
        self.is_timed = self.node.qos > 0
        logins = [text for text in self.varying if text.path[0] in LOGIN_FIELDS]
        self._has_own_id = any(text.path[0] == "client_id" for text in logins)
        #: Whether a user's login can change between its requests. Otherwise it is rendered once.
        self._login_changes = plan is None or (
            not self.is_plain_load
            and any(
                hole.source != "journey.user" and any(map(self.context.varies, hole.uses))
                for text in logins
                for hole in text.template().holes
            )
        )
        self._render_login = None
        if logins and not self._login_changes:
            bare = replace(self._written, topic="-", payload="", hex="", properties=None)
            self._render_login = renderer(bare, self._scope(0), self.context.varies)
        self._stamper = self.context.shared(Stamper) if plan and plan.load.subscribe else None

    def endpoint_for(self, node: Mqtt) -> BrokerEndpoint:
        """Steps share a connection if they have the same broker and the same login templates."""
        written = {name: getattr(self.node, name) for name in LOGIN_FIELDS}
        config = replace(MqttConfig.of(node), **written)
        endpoint = self.context.shared(BrokerEndpoint, packed(config))
        endpoint.login_of, endpoint.stamper = self._login_of, self._stamper
        return endpoint

    def message(self, node: Mqtt) -> Publish:
        return message_of(node)

    def connects_early(self) -> bool:
        """A journey's login may need variables that a user sets only later."""
        return not self._login_changes

    def build(self, user: User) -> Outgoing:
        node = self.render(user.scope)
        request = self.outgoing(node)
        if self._login_changes:
            login = MqttConfig.of(node)
            if user.logins.get(request.endpoint, login) != login:
                channel = user.channels.pop(request.endpoint, None)
                if isinstance(channel, MqttChannel):
                    channel.release()
            user.logins[request.endpoint] = login
        return request

    def report(self, tracer: Tracer, request: Outgoing, answer: Answer) -> None:
        message, topic = request.message, cut(request.source.topic)
        facts = {"count": len(message.payload), "topic": topic, "qos": message.qos}
        tracer.note("step.mqtt", facts | {"target": request.endpoint.target})
        if isinstance(answer, Acknowledgement) and answer.is_unheard:
            tracer.warn(problem("mqtt.no_subscribers", topic=topic))

    def request_line(self, request: Outgoing) -> str:
        return f"PUBLISH {request.message.topic[:256]}"

    def batcher(self) -> Batcher | None:
        is_one_way = not self.node.qos and isinstance(self.endpoint, BrokerEndpoint)
        return Publishers(self.endpoint_for(self.node)) if is_one_way else None

    def finish(self) -> None:
        if self._stamper:
            self.observer.published = self._stamper.published()

    def _login_of(self, endpoint: BrokerEndpoint, user: User) -> MqttConfig:
        login = user.logins.get(endpoint, endpoint.config)
        assert isinstance(login, MqttConfig)
        if self._render_login:
            node = self._render_login(self._scope(user.number))
            login = replace(login, **{name: getattr(node, name) for name in LOGIN_FIELDS})
        plan = self.context.plan  # `slots` is read now, since steering may add clients.
        if login.client_id and not self._has_own_id and plan and plan.load.slots > 1:
            # Ids must differ: a broker disconnects a client when another connects with its id.
            return replace(login, client_id=f"{login.client_id}-{user.number}")
        return login

    def _scope(self, client: int) -> Scope:
        """The scope for a client's login. Its number is also the `counter`."""
        scope = self.context.scope(client)
        scope.node_id = self.node.id
        scope.begin(client)
        return scope


DRIVERS = {"mqtt": MqttDriver}
