"""What the emulator documents of several protocols are made of."""

from signallab.documents.emulators.base import MAX_BODY, BaseEmulator, Delayed, DownFault, Outage
from signallab.documents.emulators.payloads import PayloadRule

__all__ = ["MAX_BODY", "BaseEmulator", "Delayed", "DownFault", "Outage", "PayloadRule"]
