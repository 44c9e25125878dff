"""UDP: single datagrams, batches of them, and their replies."""
