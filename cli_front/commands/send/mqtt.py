"""`signallab send mqtt`."""

from typing import Annotated

from typer import Argument, Option

from cli_front.commands.send.base import Hex, deliver, show
from cli_front.mqtt_options import MqttOptions
from cli_front.options import Engine
from cli_front.output import Output
from cli_front.tls_options import TlsOptions
from signallab.preparing.sources import checked
from signallab.problems import Exit
from signallab.protocols.mqtt.commands import MqttPublishOnce
from signallab.protocols.mqtt.parts import locate


async def mqtt(
    *,
    broker: Annotated[
        str,
        Argument(metavar="BROKER", help="HOST[:PORT], mqtts://HOST or ws(s)://HOST:PORT/PATH."),
    ],
    topic: Annotated[str, Argument(metavar="TOPIC")],
    payload: Annotated[str, Argument(metavar="[PAYLOAD]", show_default=False)] = "",
    hex_payload: Hex = None,
    qos: Annotated[int, Option(metavar="0|1|2", help="The quality of service.")] = 0,
    retain: Annotated[bool, Option("--retain", help="An empty payload clears the topic.")] = False,
    properties: Annotated[
        list[str] | None,
        Option(
            "--property",
            metavar="NAME=VALUE",
            help="content_type, response_topic, correlation_data, expiry_s, or user.NAME. "
            "Repeatable.",
        ),
    ] = None,
    will: Annotated[
        str | None, Option(metavar="TOPIC=PAYLOAD", help="Leave this will with the broker.")
    ] = None,
    trigger_will: Annotated[
        bool, Option("--trigger-will", help="Leave without DISCONNECT, so the will is published.")
    ] = False,
    client: MqttOptions,
    tls: TlsOptions,
    engine: Engine,
    out: Output,
) -> Exit:
    """Publish one MQTT message."""
    config = locate(broker) | client.config() | {"tls": tls.tls()}
    if will is not None or trigger_will:
        will_topic, _, will_payload = (will or "").partition("=")
        config["will"] = {"topic": will_topic, "payload": will_payload, "trigger": trigger_will}
    command = checked(
        MqttPublishOnce,
        config=config,
        topic=topic,
        payload=payload,
        hex=hex_payload,
        qos=qos,
        retain=retain,
        properties=_properties(properties) if properties else None,
    )
    return await deliver(command, engine, out)


def _properties(given: list[str]) -> dict[str, object]:
    pairs = [each.partition("=")[::2] for each in given]
    user = [
        [name.removeprefix("user."), value] for name, value in pairs if name.startswith("user.")
    ]
    return {name: value for name, value in pairs if not name.startswith("user.")} | {"user": user}


@show.register
def _show_published(command: MqttPublishOnce, summary: str, out: Output, **more: str) -> None:
    out.event("sent", sent=True, summary=summary, **more)
    out.line(command.summary(out.words))
    out.warn(command.warnings(summary))


COMMANDS = {"mqtt": mqtt}
