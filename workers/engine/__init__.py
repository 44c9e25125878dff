"""The one engine that sends, for a single send, a step, a journey and a load alike."""
