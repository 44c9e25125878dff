"""Publishing over MQTT, as a step and as a single send."""

from signallab.errors import located
from signallab.problems import problem
from signallab.protocols.mqtt.codec import library
from signallab.protocols.mqtt.commands import UNHEARD, MqttPublishOnce
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.protocols.mqtt.packets import Reason
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.text import cut
from signallab.wording import wording
from workers.network.routes import count_send
from workers.protocols.mqtt import client as mqtt_client
from workers.protocols.mqtt.session import message_of, version_of
from workers.run.context import Done, Run, Step, opens, performs
from workers.run.steps.sends.base import answers
from workers.run.tracing import begin_action
from workers.runtime import JobContext


@opens(Mqtt)
async def load_codec(node: Mqtt, _: Run) -> None:
    """Import the codec before the first step, so that no timed step waits for it."""
    library(version_of(node.version))


@performs(Mqtt)
async def send_mqtt(node: Mqtt, step: Step) -> Done:
    """Connect, publish one message, and disconnect."""
    config, message = MqttConfig.of(node), message_of(node)
    begin_action(step)
    with located(field=config.place):
        await count_send(config.broker().address, step.run.job.options)
        reason = await mqtt_client.publish_once(config, message, step.run.job.options)
    facts = {"count": len(message.payload), "topic": cut(node.topic), "qos": node.qos}
    is_unheard = reason == Reason.NO_MATCHING_SUBSCRIBERS
    warnings = [problem("mqtt.no_subscribers", topic=cut(node.topic))] if is_unheard else []
    return Done("step.mqtt", facts | {"target": str(config.broker().address)}, warnings=warnings)


@answers(MqttPublishOnce)
async def send_mqtt_once(command: MqttPublishOnce, job: JobContext) -> str:
    """Publish one message, and return a line that says so."""
    reason = await mqtt_client.publish_once(command.config, message_of(command), job.options)
    is_unheard = reason == Reason.NO_MATCHING_SUBSCRIBERS
    return command.summary(wording()) + (UNHEARD if is_unheard else "")
