"""The parts of the `faults` suite: a front to hurt, the work that it does, and the faults."""
