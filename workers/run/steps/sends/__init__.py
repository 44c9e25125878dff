"""Each module here holds one protocol's sending steps and single sends, and registers them."""

from signallab.discovery import modules_of
from workers.run.steps.sends.http import cookies

__all__ = ["cookies"]

modules_of(__name__)
