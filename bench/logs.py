"""An nginx that writes its access log as it does in the field, and with times for a judge."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.peers import Nginx, nginx

_FORMATS = r"""
log_format timed escape=none '$msec $status $request_method $request_uri';
log_format json escape=json
    '{"msec":"$msec","request_time":"$request_time","request":"$request","status":$status}';
"""


@contextmanager
def logging_nginx(folder: Path, server: str = "", prefix: Sequence[str] = ()) -> Iterator[Nginx]:
    """Once it has stopped, a new folder has its `combined.log`, `json.log` and `timed.log`."""
    folder.mkdir()
    logs = "".join(
        f"access_log {folder}/{name}.log {name} buffer=256k;"
        for name in ("combined", "json", "timed")
    )
    with nginx(server=logs + server, http=_FORMATS, log=True, prefix=prefix) as started:
        yield started


def arrivals(folder: Path) -> list[tuple[float, str]]:
    """When each request was answered, and its `status method target`."""
    lines = (line.partition(" ") for line in (folder / "timed.log").read_text().splitlines())
    return [(float(moment), request) for moment, _, request in lines]
