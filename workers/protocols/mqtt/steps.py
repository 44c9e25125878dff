"""MQTT in a run, besides publishing: the wait for a message, and its subscription."""

import asyncio
from collections.abc import Hashable

from msgspec.structs import replace

from signallab.documents.fields import rendered
from signallab.errors import LabError, located
from signallab.protocols.mqtt.codec import library
from signallab.protocols.mqtt.nodes import Mqtt, WaitMqtt
from signallab.protocols.mqtt.packets import Publish
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.settings import EngineOptions
from workers.engine.context import Context
from workers.engine.endpoints import packed
from workers.engine.inbox import Inbox, Received, message_test
from workers.protocols.mqtt.channel import BrokerEndpoint, Subscriber
from workers.protocols.mqtt.session import version_of
from workers.protocols.mqtt.showing import facts_of
from workers.run.context import Done, RunContext, Step, opens, performs
from workers.run.sockets import Sockets
from workers.run.steps.waits import wait


@opens(Mqtt)
async def load_codec(node: Mqtt, _: RunContext) -> None:
    """Import the codec before the first step, so that no timed step waits for it."""
    library(version_of(node.version))


@opens(WaitMqtt)
async def subscribe(node: WaitMqtt, run: RunContext) -> None:
    """Subscribe before the first step, so that an early message is not lost."""
    # The pattern may need variables, which do not exist yet.
    node = rendered(replace(node, mode="any", pattern=""), run.scope(node))
    config, subscriptions = MqttConfig.of(node), run.shared(_subscriptions)
    key = (packed(config), node.topic, node.qos, node.retained)
    if key not in subscriptions:
        with located(field=config.place):
            new = subscriptions[key] = WaitSubscription(
                config, node.topic, node.qos, run.job.options
            )
            run.cleanup.callback(new.close)
            await new.open()
        run.shared(Sockets).renewals[new.broker.port].append(new.renew)
    subscriptions[node.id] = subscriptions[key]
    run.shared(Sockets).inboxes[node.id] = subscriptions[key].inbox


@performs(WaitMqtt)
async def wait_mqtt(node: WaitMqtt, step: Step) -> Done:
    """Wait for a matching message. A retry first renews a lost subscription."""
    subscription = step.run.shared(_subscriptions)[node.id]
    # Only a retry renews, so that the user learns from a failed attempt that messages may be lost.
    if step.has_retried:
        await subscription.renew()
    if node.retained:
        subscription.ask_for_retained()
    return await wait(node, step, message_test(node.mode, node.pattern))


def _subscriptions(_: RunContext) -> "dict[Hashable, WaitSubscription]":
    """For `run.shared`: the subscriptions by broker and filter, and also by node id."""
    return {}


class WaitSubscription:
    """Fills `inbox` from a broker. After the broker has hung up, it can be opened again."""

    def __init__(
        self, config: MqttConfig, topic_filter: str, qos: int, options: EngineOptions
    ) -> None:
        self.broker = config.broker().address
        self.inbox = Inbox(f"{self.broker} {topic_filter}")
        self._config = config
        self._asked = (topic_filter, qos)
        self._context = Context(options)
        self._client: Subscriber | None = None
        self._takes_retained = False
        self._renewing = asyncio.Lock()

    async def open(self) -> None:
        endpoint = BrokerEndpoint(self._context, packed(self._config))
        client = self._client = await endpoint.open(Subscriber, self._config)
        client.on_message, client.on_end = self._take, self.inbox.end
        self.inbox.ended = None
        await client.subscribe(*self._asked)

    async def renew(self) -> None:
        """Subscribe again if the broker has hung up. If that fails, the next wait reports it."""
        async with self._renewing:
            if self.inbox.ended:
                try:
                    await self.open()
                except LabError as error:
                    self.inbox.end(error.problem)

    def ask_for_retained(self) -> None:
        """Have the broker send what it retains now, which it does upon every SUBSCRIBE."""
        self._takes_retained = True
        if self._client and not self.inbox.ended:
            self._client.ask_for(*self._asked)

    def close(self) -> None:
        if self._client:
            self._client.release()
        self._context.close()

    def _take(self, message: Publish) -> None:
        if self._takes_retained or not message.retain:
            self.inbox.put(Received(str(self.broker), message.payload, facts_of(message)))
