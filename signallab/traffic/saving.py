"""A capture as a pcap file. It is for its owner alone to read, because traffic holds passwords."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from signallab.problems import Problem, problem
from signallab.results.packets import Capture
from signallab.runtime.outputs import growing_output, write_output
from signallab.traffic.pcap import PcapWriter


class CaptureFile:
    """Turns batches of packets into the bytes of a pcap file, or of a pcapng one by its ending."""

    def __init__(self, path: str | Path, append: Callable[[bytes], None]) -> None:
        #: The number of the last packet that was read, from which the next batch goes on.
        self.after = 0
        self.written = 0
        self._writer = PcapWriter(pcapng=Path(path).suffix.lower() == ".pcapng")
        self._append = append
        append(self._writer.header())

    def add(self, capture: Capture) -> None:
        """Append a batch of packets, and note where the next one begins."""
        self._append(self._writer.records(capture))
        self.after = capture.total
        self.written += len(capture.packets)

    def warnings(self) -> list[Problem]:
        """A warning if packets left the relay's ring buffer before they were read."""
        missing = self.after - self.written
        return [problem("traffic.evicted", packets=missing)] if missing else []


def save_capture(path: str | Path, capture: Capture) -> CaptureFile:
    """Write a whole capture at once."""
    pieces: list[bytes] = []
    file = CaptureFile(path, pieces.append)
    file.add(capture)
    write_output(path, b"".join(pieces), private=True)
    return file


@contextmanager
def growing_capture(path: str | Path) -> Iterator[CaptureFile]:
    """A file that takes batches while the relay runs."""
    with growing_output(path) as append:
        yield CaptureFile(path, append)
