"""`signallab version`."""

from cli_front.output import Output
from signallab.version import __version__


def version(out: Output) -> None:
    """Print the version."""
    out.result({"version": __version__}, f"signallab {__version__}")
