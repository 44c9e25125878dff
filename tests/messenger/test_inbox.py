import pytest

from tests.messenger.signal_cli import ACCOUNT, envelope
from workers.messenger.inbox import Mailbox


@pytest.mark.parametrize("subscriptions", [[None], [None, 0], [0, 1], [1, None, 0]])
def test_an_arrival_is_kept_once_however_many_subscriptions_bring_it(subscriptions):
    inbox = Mailbox(ACCOUNT, 10)
    sent = [envelope("a"), envelope("b"), envelope("a")]
    for each in sent:
        arrival = {"account": ACCOUNT, "envelope": each}
        for number in subscriptions:
            inbox.put(arrival if number is None else {"subscription": number, "result": arrival})
    assert inbox.read(0).envelopes == sent
