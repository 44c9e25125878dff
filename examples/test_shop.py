"""The emulated shop in pytest. Run it with `pytest examples/test_shop.py`.

The `lab` fixture comes with signallab, and stops what a test has started.
"""

from pathlib import Path

import httpx
import pytest

SHOP_API = Path(__file__).with_name("shop-api.yaml")


@pytest.fixture
def shop(lab):
    return lab.start_emulator(SHOP_API, bind="127.0.0.1:0")


def place_order(base_url):
    """This stands for the code that you want to test."""
    headers = {"Authorization": "Bearer any"}
    return httpx.post(f"{base_url}/orders", json={"item": 2}, headers=headers, trust_env=False)


def test_an_order_reaches_the_shop(shop):
    assert place_order(shop.url).status_code == 201

    (received,) = shop.exchanges().exchanges
    assert received.data["json"] == {"item": 2}


def test_the_shop_is_down(shop):
    shop.set_down(True)

    assert place_order(shop.url).status_code == 503


def test_an_order_is_placed_although_its_answer_is_lost(lab, shop):
    lose_answers = {"down": {"cut_after_bytes": 0}}
    relay = lab.start_relay("127.0.0.1:0", shop.local, protocol="tcp", profile=lose_answers)

    with pytest.raises(httpx.TransportError):
        place_order(f"http://{relay.local}")

    assert [each.status for each in shop.exchanges().exchanges] == [201]
