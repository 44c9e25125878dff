"""The client's TLS context for a set of options."""

import ssl
import tempfile
from functools import lru_cache

from signallab.documents.attachments import File
from signallab.documents.tls import Tls
from signallab.errors import LabError


def tls_context(tls: Tls | None = None, alpn: tuple[str, ...] = ()) -> ssl.SSLContext:
    """A context is slow to build, so it is shared. Callers must not change it.

    Without `ca` it trusts the system's authorities, or SSL_CERT_FILE's. With `ca`, those alone.
    """
    tls = tls or Tls()
    ca, cert = _pem(tls.ca, tls.ca_file), _pem(tls.cert, tls.cert_file)
    return _context(tls.verify, ca, cert, _pem(tls.key, tls.key_file), alpn)


def _pem(text: str, file: File | None) -> str | None:
    """PEM is ASCII. What else a bundle holds, such as comments in any script, is dropped."""
    if not (text or file):
        return None
    return (file.content if file else text.encode()).decode("ascii", errors="ignore")


@lru_cache(maxsize=64)
def _context(
    verify: bool, ca: str | None, cert: str | None, key: str | None, alpn: tuple[str, ...]
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca is not None:
        _trust(context, ca)
    else:
        context.load_default_certs()
    # As in curl, a trusted certificate need not be a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cert is not None:
        _identify(context, cert, key or "")
    if alpn:
        context.set_alpn_protocols(alpn)
    return context


def _trust(context: ssl.SSLContext, authorities: str) -> None:
    try:
        context.load_verify_locations(cadata=authorities)
    except (ssl.SSLError, ValueError, TypeError):
        raise LabError("tls.no_certificate", field=("tls", "ca")) from None


def _identify(context: ssl.SSLContext, cert: str, key: str) -> None:
    def refuse_password() -> str:
        raise LabError("tls.key_encrypted", field=("tls", "key"))

    if "CERTIFICATE-----" not in cert:
        raise LabError("tls.no_certificate", field=("tls", "cert"))
    if "PRIVATE KEY-----" not in (key or cert):
        raise LabError("tls.no_key", field=("tls", "key"))
    # ssl reads keys from a path only. This file has no name on disk, so no crash can leave it.
    with tempfile.TemporaryFile() as file:
        file.write(f"{key}\n{cert}\n".encode())
        file.seek(0)
        try:
            context.load_cert_chain(f"/dev/fd/{file.fileno()}", password=refuse_password)
        except ssl.SSLError as error:
            raise LabError("tls.key_mismatch", field=("tls", "key"), detail=error.reason) from None
