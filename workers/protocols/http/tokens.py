"""An OAuth2 account's token (RFC 6749): how it is asked for, read and aged. No I/O."""

import math
from typing import Annotated
from urllib.parse import quote_plus

import msgspec

from signallab.errors import LabError
from signallab.protocols.http.request import BasicAuth, OAuth2Auth, Request
from workers.protocols.http.plan import prepare
from workers.protocols.http.requests import Header, Prepared

#: A token is renewed when a tenth of its life is left, within these bounds. Servers count in whole
#: seconds, so it may expire a second sooner than they have said.
_LEAST_MARGIN_S, _MOST_MARGIN_S = 1.5, 60

_Text = Annotated[str, msgspec.Meta(max_length=65_536)]


class _Issued(msgspec.Struct):
    access_token: Annotated[_Text, msgspec.Meta(pattern=r"\A[ -~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(ge=0)] | None = None
    refresh_token: _Text | None = None


class Token:
    """Its times are by `clock`."""

    def __init__(self, auth: OAuth2Auth) -> None:
        self.auth = auth
        #: The `Authorization` that carries it.
        self.header: Header | None = None
        self.renew_at = self.expires_at = -math.inf
        self.refresh_token = ""

    def request(self) -> Prepared:
        """The request for the next one: by its refresh token if it has one, else by its grant."""
        auth, login = self.auth, None
        if self.refresh_token:
            form = {"grant_type": "refresh_token", "refresh_token": self.refresh_token}
        elif auth.username:
            form = {"grant_type": "password", "username": auth.username, "password": auth.password}
        else:
            form = {"grant_type": "client_credentials"}
        optional = {"scope": auth.scope}
        if auth.client_secret and auth.client_auth == "basic":
            login = BasicAuth(quote_plus(auth.client_id), quote_plus(auth.client_secret))
        else:
            optional |= {"client_id": auth.client_id, "client_secret": auth.client_secret}
        fields = [*form.items(), *(each for each in optional.items() if each[1]), *auth.form]
        accept = [("Accept", "application/json")]
        return prepare(
            Request(method="POST", url=auth.token_url, headers=accept, auth=login, form=fields)
        )

    def take(self, body: bytes, asked_at: float) -> list[str]:
        """Read the server's answer, and give the credentials in it."""
        try:
            issued = msgspec.json.decode(body, type=_Issued, strict=False)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise LabError("http.token_answer", detail=str(error)) from None
        self.header = Header(b"Authorization", f"Bearer {issued.access_token}".encode(), True)
        self.refresh_token = issued.refresh_token or self.refresh_token
        # Some servers say 0 of a token that never expires. If it does, a 401 will tell.
        life_s = issued.expires_in or math.inf
        margin_s = min(max(life_s / 10, _LEAST_MARGIN_S), _MOST_MARGIN_S, life_s * 0.55)
        self.expires_at = asked_at + life_s
        self.renew_at = self.expires_at - margin_s
        return [each for each in (issued.access_token, self.refresh_token) if each]

    def refused(self, header: Header) -> None:
        """A server has answered 401 to this. If it is an older token, there is a newer already."""
        if header is self.header:
            self.renew_at = self.expires_at = -math.inf
