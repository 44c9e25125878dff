"""The MQTT broker emulator."""
