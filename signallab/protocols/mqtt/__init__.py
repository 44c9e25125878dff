"""MQTT 3.1.1 and 5 without I/O: packets, their codec, topic matching and delivery."""
