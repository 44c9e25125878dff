"""`signallab send mqtt`."""

from typing import Annotated

from typer import Argument, Option

from cli_front.commands.send.base import User, deliver, login, show
from cli_front.options import Engine
from cli_front.output import Output
from signallab.addresses import parse_target
from signallab.commands.sends import MqttPublishOnce
from signallab.errors import Exit
from signallab.sources import checked


async def mqtt(
    *,
    broker: Annotated[str, Argument(metavar="HOST[:PORT]")],
    topic: Annotated[str, Argument(metavar="TOPIC")],
    payload: Annotated[str, Argument(metavar="[PAYLOAD]", show_default=False)] = "",
    qos: Annotated[int, Option(metavar="0|1|2", help="The quality of service.")] = 0,
    retain: Annotated[bool, Option("--retain", help="An empty payload clears the topic.")] = False,
    user: User = None,
    engine: Engine,
    out: Output,
) -> Exit:
    """Publish one MQTT message."""
    config = parse_target(broker.removeprefix("mqtt://"), default_port=1883)._asdict() | login(
        user or ""
    )
    command = checked(
        MqttPublishOnce, config=config, topic=topic, payload=payload, qos=qos, retain=retain
    )
    return await deliver(command, engine, out)


@show.register
def _show_published(command: MqttPublishOnce, summary: str, out: Output, **more: str) -> None:
    out.event("sent", sent=True, summary=summary, **more)
    out.line(command.summary(out.words))


COMMANDS = {"mqtt": mqtt}
