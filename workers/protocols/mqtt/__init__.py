"""What the MQTT clients and the broker share beyond the codec. No I/O."""
