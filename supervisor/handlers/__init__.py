"""What the supervisor does for each command. Importing this registers them all."""

from supervisor.handlers import comparisons, host, jobs, loads, runs, saved, steering, traffic

__all__ = ["comparisons", "host", "jobs", "loads", "runs", "saved", "steering", "traffic"]
