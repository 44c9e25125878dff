"""Each module here holds one protocol's sending steps and single sends, and registers them."""

from signallab.runtime.discovery import modules_of

modules_of(__name__)
