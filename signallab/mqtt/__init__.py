"""MQTT 3.1.1 and 5 without I/O: the packets, their codec, and topic matching."""
