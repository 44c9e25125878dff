"""MQTT 3.1.1 and 5: its nodes and commands, its codec, the broker's document, captured traffic."""
