"""The image's health check: does the container's lab host answer?

It asks the running process for its address, so it follows --listen and --tls-cert. A container
that runs another command, such as `mcp`, has nothing to check and is healthy.
"""

import os
import ssl
import sys
from collections.abc import Iterable
from http.client import HTTPConnection, HTTPException, HTTPSConnection

import psutil

PATIENCE_S = 5
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def check(processes: Iterable[psutil.Process]) -> str | None:
    """What is wrong with the lab host among these processes, or None."""
    # An init process has the same words in its command line, but no socket.
    hosts = [each for each in processes if _is_host(each)]
    for host in hosts:
        for socket in host.net_connections("tcp"):
            if socket.status == psutil.CONN_LISTEN:
                uses_tls = any(word.startswith("--tls-cert") for word in host.cmdline())
                return _ask(*socket.laddr, uses_tls=uses_tls)
    return "The lab host is not listening." if hosts else None


def _is_host(process: psutil.Process) -> bool:
    try:
        if process.uids().real != os.getuid():  # With --pid host, other users' hosts are listed.
            return False
        words = process.cmdline()
    except psutil.Error:  # It has just ended.
        return False
    return "serve" in words and any(word.endswith("bin/signallab") for word in words)


def _ask(ip: str, port: int, *, uses_tls: bool) -> str | None:
    ip = _LOOPBACK_OF.get(ip, ip)
    connection = HTTPConnection(ip, port, timeout=PATIENCE_S)
    if uses_tls:
        # The certificate is for the name that clients use, and nothing secret is sent.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(ip, port, timeout=PATIENCE_S, context=context)
    try:
        # A loopback name passes whatever --allowed-host says.
        connection.request("GET", "/api/health", headers={"Host": "localhost"})
        status = connection.getresponse().status
    except (OSError, HTTPException) as error:
        return f"The lab host does not answer on port {port}: {error}"
    finally:
        connection.close()
    return None if status == 200 else f"The lab host answers with status {status}."


if __name__ == "__main__":
    sys.exit(check(psutil.process_iter()))
