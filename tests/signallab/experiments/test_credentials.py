import pytest

from signallab.experiments.credentials import is_sensitive, shareable
from tests.engines import document


@pytest.mark.parametrize(
    "name",
    ["Authorization", "X-Api-Key", "access_token", "user[password]", "clientSecret", "password2"],
)
def test_credentials_are_known_by_their_names(name):
    assert is_sensitive(name)


@pytest.mark.parametrize(
    "name",
    [
        "key",
        "key1",
        "author",
        "compass",
        "max_tokens",
        "pageToken",
        "token_type",
        "Idempotency-Key",
    ],
)
def test_other_names_are_not(name):
    assert not is_sensitive(name, "blue")


def test_a_reports_document_names_its_credentials_and_keeps_its_templates():
    def with_values(password, key, token):
        request = {
            "url": f"http://ann:{password}@a.test/?api_key={key}&q=1",
            "headers": {"X-Api-Key": key, "Cookie": "{{cookie}}", "Accept": "*/*"},
            "auth": {"scheme": "bearer", "token": token},
        }
        return document({"type": "http", "request": request})

    named = (f"{{{{secret.{name}}}}}" for name in ("PASSWORD", "API_KEY", "TOKEN"))
    assert shareable(with_values("one", "two", "three")) == with_values(*named)
