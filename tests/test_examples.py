"""Runs every file in examples/, on free ports in place of the ones that it names."""

from pathlib import Path

import pytest

# Importing the example's own tests and fixture makes pytest run them here.
from examples.test_shop import (  # noqa: F401
    shop,
    test_an_order_is_placed_although_its_answer_is_lost,
    test_an_order_reaches_the_shop,
    test_the_shop_is_down,
)
from signallab import Lab
from tests.engines import fixed_port

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="module")
def lab(tmp_path_factory, secrets):
    """One engine for all the examples, with a folder of secrets that the tests can fill."""
    with Lab(data_dir=tmp_path_factory.mktemp("data"), secrets_dir=secrets) as shared:
        yield shared


@pytest.fixture
def shop_params(lab):
    with lab.start_emulator(EXAMPLES / "shop-api.yaml", bind="127.0.0.1:0") as api:
        yield {"base": api.url, "users": 4, "seconds": 1}


def free_address():
    return f"127.0.0.1:{fixed_port()}"


def test_the_readme_lists_every_example():
    readme = (EXAMPLES / "README.md").read_text()
    files = {path.name for path in EXAMPLES.iterdir() if path.is_file()}
    assert {name for name in files if f"]({name})" not in readme} == {"README.md"}


def test_each_user_logs_in_once_and_orders(lab, secrets, shop_params):
    (secrets / "PASSWORD").write_text("open-sesame")
    result = lab.run(EXAMPLES / "shop-login.yaml", params=shop_params)
    assert result.passed, result.error
    statuses = result.loads["shop"].statuses
    assert statuses.keys() == {"200", "201"}
    assert [step.sent for step in result.loads["shop"].steps if step.step == "login"] == [4]


def test_a_wrong_password_fails_the_login(lab, secrets, shop_params):
    (secrets / "PASSWORD").write_text("open-barley")
    result = lab.run(EXAMPLES / "shop-login.yaml", params=shop_params, once=True)
    assert (result.error.node, result.error.params["status"]) == ("login", 401)


@pytest.mark.parametrize(("attempts", "passed"), [(3, True), (2, False)])
def test_only_the_third_attempt_gets_through_the_bad_network(lab, attempts, passed):
    params = {"api": free_address(), "relay": free_address(), "attempts": attempts}
    result = lab.run(EXAMPLES / "bad-network.yaml", params=params)
    assert result.passed == passed
    assert result.impairments[0].counts["refused"] == 2


def test_the_lamp_answers(lab):
    result = lab.run(EXAMPLES / "lamp.json", params={"lamp": free_address()})
    assert result.passed, result.error
