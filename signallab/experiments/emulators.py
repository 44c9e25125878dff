"""The emulator document, of any protocol. The first rule that matches answers."""

from signallab.protocols.http.emulator import HttpEmulator
from signallab.protocols.mqtt.emulator import MqttEmulator
from signallab.protocols.osc.emulator import OscEmulator
from signallab.protocols.tcp.emulator import TcpEmulator
from signallab.protocols.udp.emulator import UdpEmulator
from signallab.protocols.ws.emulator import WsEmulator

Emulator = HttpEmulator | OscEmulator | UdpEmulator | TcpEmulator | MqttEmulator | WsEmulator
