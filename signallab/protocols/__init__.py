"""The bytes of MQTT, OSC and framed streams, read and written without I/O."""
