"""A `before` hook that signs a request with AWS Signature Version 4, as S3 wants it."""

import hashlib
import hmac
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote, urlsplit

from signallab import Request, User


def sign(user: User, request: Request) -> None:
    now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    scope = [now[:8], user.params["region"], "s3", "aws4_request"]
    payload = hashlib.sha256(request.content).hexdigest()
    request.headers["X-Amz-Date"] = now
    request.headers["X-Amz-Content-SHA256"] = payload

    url = urlsplit(request.url)
    pairs = parse_qsl(url.query, keep_blank_values=True)
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    names = ["host", "x-amz-content-sha256", "x-amz-date"]
    canonical = [
        request.method,
        url.path,
        "&".join(f"{name}={value}" for name, value in query),
        "".join(f"{name}:{request.headers[name]}\n" for name in names),
        ";".join(names),
        payload,
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()

    key = f"AWS4{user.secret('AWS_SECRET_ACCESS_KEY')}".encode()
    for part in scope:
        key = hmac.digest(key, part.encode(), "sha256")
    text = "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), digest])
    request.headers["Authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={user.secret('AWS_ACCESS_KEY_ID')}/{'/'.join(scope)}, "
        f"SignedHeaders={';'.join(names)}, "
        f"Signature={hmac.digest(key, text.encode(), 'sha256').hex()}"
    )
