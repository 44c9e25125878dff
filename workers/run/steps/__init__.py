"""The step of each kind of node. Importing this registers them all."""

from workers.run.steps import checks, flow, sends, services, waits

__all__ = ["checks", "flow", "sends", "services", "waits"]
