"""The flags of the commands that log in to an MQTT broker."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

MqttVersion = Annotated[
    str | None, Option(metavar="3.1.1|5", help="The MQTT version. [default: 3.1.1]")
]
ClientId = Annotated[
    str | None, Option(metavar="ID", help="The MQTT client id. [default: a fresh one]")
]


@dataclass(kw_only=True)
class MqttOptions:
    """How to log in."""

    user: Annotated[
        str | None, Option("-u", "--user", metavar="NAME:PASSWORD", help="Log in to the broker.")
    ] = None
    mqtt_version: MqttVersion = None
    client_id: ClientId = None

    def config(self) -> dict[str, Any]:
        """These as fields of an `MqttConfig`."""
        name, _, password = (self.user or "").partition(":")
        login = {"username": name, "password": password}
        return login | {"version": self.mqtt_version, "client_id": self.client_id}
