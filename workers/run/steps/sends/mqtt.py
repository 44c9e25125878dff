"""Publishing over MQTT, as a step and as a single send."""

from signallab.commands import sends
from signallab.commands.sends import MqttConfig
from signallab.documents import nodes
from signallab.errors import located
from signallab.text import cut
from signallab.wording import wording
from workers.run.context import Done, Run, Step, opens, performs
from workers.run.steps.sends.base import answers, begin_action
from workers.runtime import JobContext


@opens(nodes.Mqtt)
async def load_mqtt(_: nodes.Mqtt, __: Run) -> None:
    """Before the first step, so that the import does not stall one that is being timed."""
    import workers.protocols.mqtt  # noqa: F401


@performs(nodes.Mqtt)
async def send_mqtt(node: nodes.Mqtt, step: Step) -> Done:
    from workers.protocols import mqtt

    config = MqttConfig(node.host, node.port, username=node.username, password=node.password)
    data, options = node.payload.encode(), step.run.job.options
    begin_action(step)
    with located(field="host"):
        await mqtt.publish_once(config, node.topic, data, node.qos, node.retain, options)
    facts = {"count": len(data), "topic": cut(node.topic), "qos": node.qos}
    return Done("step.mqtt", facts | {"target": str(mqtt.broker_of(config))})


@answers(sends.MqttPublishOnce)
async def send_mqtt_once(command: sends.MqttPublishOnce, job: JobContext) -> str:
    from workers.protocols import mqtt

    config, topic, data = command.config, command.topic, command.payload.encode()
    await mqtt.publish_once(config, topic, data, command.qos, command.retain, job.options)
    return command.summary(wording())
