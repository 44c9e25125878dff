"""Reading a report from its file."""

from pathlib import Path

import msgspec

from signallab.documents.files import read_bytes
from signallab.errors import LabError
from signallab.results.runs import REPORT_VERSION, Report

MAX_REPORT_BYTES = 256 * 2**20


def read_report(path: str | Path) -> Report:
    """Read a stored report, or raise a LabError if it is damaged or from a newer version."""
    data = read_bytes(path, MAX_REPORT_BYTES)
    try:
        report = msgspec.json.decode(data, type=Report)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise LabError("runs.unreadable", path=str(path), detail=str(error)) from None
    if report.version > REPORT_VERSION:
        raise LabError("runs.version_unsupported", path=str(path), version=report.version)
    return report
