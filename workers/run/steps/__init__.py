"""The step of each kind of node. Importing this registers them all."""

from workers.run.steps import branches, flow, services, waits

__all__ = ["branches", "flow", "services", "waits"]
