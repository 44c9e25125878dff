"""A single MQTT message."""

from msgspec.structs import asdict

from signallab.errors import LabError
from signallab.protocols.mqtt.commands import UNHEARD, MqttPublishOnce
from signallab.protocols.mqtt.nodes import Mqtt
from signallab.settings import EngineOptions
from signallab.wording import wording
from workers.engine.once import send_once, without_place
from workers.protocols.mqtt.channel import Acknowledgement


async def publish(command: MqttPublishOnce, options: EngineOptions) -> str:
    """Connect, publish and disconnect, and return a line that says so."""
    fields = asdict(command)
    node = Mqtt(id="", **asdict(fields.pop("config")), **fields)
    answer, failure = await send_once(node, options)
    if failure:
        raise LabError(without_place(failure, command.config.place))
    assert isinstance(answer, Acknowledgement)
    return command.summary(wording()) + UNHEARD * answer.is_unheard


SENDS = {MqttPublishOnce: publish}
