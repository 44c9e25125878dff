"""Starts a command's engine before the command is imported, so that both load side by side."""

import os
from collections.abc import Sequence

#: The commands that need an engine, and the kind of worker that each will ask it for first.
#: `serve` is left out, because it first takes its token out of the environment.
_FIRST_WORKER = {
    **dict.fromkeys(("run", "load", "capacity"), "workers.run.job"),
    **dict.fromkeys(("send", "fire"), "workers.sender"),
    "emulate": "workers.emulators.job",
    "relay": "workers.relays.job",
    **dict.fromkeys(("validate", "listen", "mcp", "messenger"), ""),
}
#: With one of these, no engine is needed on this machine.
_WITHOUT_ENGINE = {"-h", "--help", "--server", "--print-config"}


def give_head_start(command: str, args: Sequence[str]) -> None:
    """A wrong guess costs only time: an engine that is not used is removed at exit."""
    options = {each.partition("=")[0] for each in args}
    is_local = not options & _WITHOUT_ENGINE and not os.environ.get("SIGNALLAB_SERVER")
    if command in _FIRST_WORKER and is_local:
        from signallab.wire.launch import launch_early

        launch_early(_FIRST_WORKER[command])
