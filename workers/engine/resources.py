"""What this machine may run out of when a load connects: file descriptors and local ports."""

import errno
import os
import resource
import socket
from contextlib import suppress

from signallab.network.addresses import Address
from signallab.problems import problem
from workers.engine.observer import Observer
from workers.network.routes import family_of, transport_error

#: Descriptors left for what is not a connection.
_SPARE = 8
_OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS)
_OUT_OF_PORTS = (errno.EADDRNOTAVAIL, errno.EADDRINUSE)
#: macOS refuses an unlimited number.
_MOST_DESCRIPTORS = 2**20


def descriptors_left() -> int:
    """How many connections can still be opened, once the limit is raised as far as it goes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _MOST_DESCRIPTORS
    for wanted in (hard, _MOST_DESCRIPTORS, 24_576):
        with suppress(ValueError, OSError):
            if wanted > soft:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    return max(soft - len(os.listdir("/dev/fd")) - _SPARE, 1)  # noqa: PTH208


def affordable(connections: int, observer: Observer) -> int:
    """As many of these as there are descriptors for. If that is fewer, the load will say so."""
    left = descriptors_left()
    if left < connections:
        _out_of_descriptors(observer, left)
    return min(left, connections)


def note_exhaustion(error: BaseException, observer: Observer) -> bool:
    """Whether this machine lacked the means to connect. If so, the load will say so."""
    number = getattr(error.__cause__ or error, "errno", None)
    if number in _OUT_OF_DESCRIPTORS:
        _out_of_descriptors(observer, observer.counts()["connections"])
    elif number in _OUT_OF_PORTS:
        observer.counts()["exhausted"] += 1
        observer.warn(problem("load.out_of_ports"))
    return number in _OUT_OF_DESCRIPTORS + _OUT_OF_PORTS


def check_source(targets: list[Address]) -> list[Address]:
    """The targets for which this machine has a source address. Raises if there is none.

    A missing source address, as without IPv6, would later be mistaken for a lack of ports.
    """
    usable, refusal = [], None
    for target in targets:
        try:
            with socket.socket(family_of(target), socket.SOCK_DGRAM) as probe:
                probe.connect(target)  # This sends nothing.
        except OSError as error:
            if error.errno == errno.EADDRNOTAVAIL:
                refusal = transport_error(error, target)
                continue
        usable.append(target)
    if refusal and not usable:
        raise refusal
    return usable


def _out_of_descriptors(observer: Observer, connections: int) -> None:
    observer.counts()["exhausted"] += 1
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    observer.warn(problem("load.out_of_descriptors", connections=connections, limit=limit))
