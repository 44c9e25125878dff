"""TCP: payloads, and the answers that a framing or a pattern ends."""
