import json

import pytest

from signallab.credentials import Place
from signallab.credentials.flows import Flow, credentials_in, without_bulk

FLOWS = [Flow(("login", "users", "ticket"), Place("authorization"))]
LOGIN = {"users": [{"ticket": "first-9f3a71", "about": "x" * 5000}], "password": "unsent-77c1e0"}


@pytest.mark.parametrize("login", [LOGIN, json.dumps(LOGIN)])
def test_of_a_large_variable_only_what_is_sent_as_a_credential_is_searched(login):
    page = '<input type="hidden" name="token" value="page-5d20be">' * 100
    variables = {"login": login, "page": page, "api_key": "small-41aa09"}
    assert credentials_in(without_bulk(variables, FLOWS), FLOWS) == ["first-9f3a71", "small-41aa09"]
