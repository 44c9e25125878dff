"""The server's side of TLS: the user's certificate, or one from a new authority."""

import socket
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple

from signallab.documents.emulators.base import ServerTls
from signallab.errors import LabError
from signallab.network.addresses import Address, parse_host


class Identity(NamedTuple):
    """A server's TLS context, and the PEM of its authority if we generated one."""

    context: ssl.SSLContext
    ca: str | None


def server_identity(tls: ServerTls, local: Address) -> Identity:
    """The certificate for a server on `local`. A LabError names the field that is unusable."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca = None
    if tls.pem("cert"):
        _load(context, tls)
    else:
        ca = _issue(context, [*_own_names(local), *map(parse_host, tls.hosts)])
    if tls.pem("client_ca"):
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(cadata=tls.pem("client_ca").decode("utf-8-sig"))
        except (ssl.SSLError, ValueError, TypeError) as error:
            field = ("tls", "client_ca")
            raise LabError("emulator.tls_invalid", field=field, detail=str(error)) from None
    return Identity(context, ca)


def _load(context: ssl.SSLContext, tls: ServerTls) -> None:
    # The ssl module reads keys only from files. The folder is private to this user.
    with tempfile.TemporaryDirectory(prefix="signallab-") as folder:
        chain, key = Path(folder, "chain.pem"), Path(folder, "key.pem")
        chain.write_bytes(tls.pem("cert"))
        key.write_bytes(tls.pem("key"))
        try:
            # Without this, OpenSSL would prompt on the terminal if the key is encrypted.
            context.load_cert_chain(chain, key, password="")
        except ssl.SSLError as error:
            field = ("tls", "cert")
            raise LabError("emulator.tls_invalid", field=field, detail=str(error)) from None


def _issue(context: ssl.SSLContext, names: list[str]) -> str:
    """Issue a certificate, and return the PEM of its new authority, whose key is discarded."""
    import trustme  # Slow to import.

    authority = trustme.CA(organization_name="signallab emulator")
    try:
        certificate = authority.issue_cert(*dict.fromkeys(names), organization_name="signallab")
    except ValueError as error:
        raise LabError("emulator.tls_invalid", field=("tls", "hosts"), detail=str(error)) from None
    certificate.configure_cert(context)
    return authority.cert_pem.bytes().decode()


def _own_names(local: Address) -> list[str]:
    names = ["localhost", "127.0.0.1", "::1", local.reachable().host]
    if local != local.reachable():  # It listens on every address of this machine.
        import psutil

        names += [
            each.address.partition("%")[0]
            for addresses in psutil.net_if_addrs().values()
            for each in addresses
            if each.family in (socket.AF_INET, socket.AF_INET6)
        ]
    return names
