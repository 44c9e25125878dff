"""Saving results with the commit and the hardware that they were measured on."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from bench.machine import CHECKOUT, commit, hardware

DEFAULT_FOLDER = CHECKOUT / "bench" / "results"


def save(folder: Path, kind: str, **results: object) -> None:
    now = datetime.now(UTC)
    record = {"at": now, "commit": commit(), "hardware": hardware(), **results}
    path = folder / f"{kind}-{now:%Y%m%d-%H%M%S}.json"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    print(f"Saved {path}")
