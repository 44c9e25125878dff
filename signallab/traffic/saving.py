"""A pcap file that grows as a capture is read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.results.packets import Capture
from signallab.traffic.pcap import PcapWriter


class CaptureFile:
    """A new file is for its owner alone to read, because traffic holds passwords."""

    def __init__(self, path: str | Path) -> None:
        #: The number of the last packet that was read, from which the next batch goes on.
        self.after = 0
        self.written = 0
        self._path = Path(path).expanduser()
        self._writer = PcapWriter(pcapng=self._path.suffix.lower() == ".pcapng")
        with self._errors():
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        self._write(self._writer.header())

    def add(self, capture: Capture) -> None:
        """Append a batch of packets, and note where the next one begins."""
        self._write(self._writer.records(capture))
        self.after = capture.total
        self.written += len(capture.packets)

    def warnings(self) -> list[Problem]:
        """Whether packets left the relay's ring before they were read."""
        missing = self.after - self.written
        return [problem("traffic.evicted", packets=missing)] if missing else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def _write(self, data: bytes) -> None:
        with self._errors(), os.fdopen(self._descriptor, "wb", closefd=False) as file:
            file.write(data)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LabError("file.unwritable", path=str(self._path), detail=error.strerror) from None
