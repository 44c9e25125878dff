"""The step of each kind of node. Importing this registers them all."""

from workers.run.steps import flow, services, waits

__all__ = ["flow", "services", "waits"]
