"""The rule as a pure function: nothing here opens a socket."""

import pytest

from signallab.errors import LabError
from signallab.network.fence import parse_allowed, permits


@pytest.mark.parametrize(
    "ip",
    ["127.8.0.1", "::1", "10.1.2.3", "172.31.0.1", "192.168.1.1", "fd00::1", "::ffff:10.0.0.1"],
)
def test_a_load_may_reach_private_addresses(ip):
    assert permits(None, ip, load=True)


@pytest.mark.parametrize(
    "ip",
    ["192.0.2.1", "172.32.0.1", "169.254.0.1", "fe80::1%lo", "2001:db8::1", "::ffff:192.0.2.1"],
)
def test_other_addresses_take_single_sends_but_no_load(ip):
    assert not permits(None, ip, load=True)
    assert permits(None, ip, load=False)


@pytest.mark.parametrize("load", [True, False])
def test_flags_confine_all_traffic(load):
    allowed = [parse_allowed("192.0.2.7/24"), parse_allowed("[::1]")]
    assert permits(allowed, "::ffff:192.0.2.200", load=load)
    assert permits(allowed, "::1", load=load)
    assert not permits(allowed, "127.0.0.1", load=load)


@pytest.mark.parametrize("entry", ["10.0.0.0/33", "host:80", "http://host", "10.0.0"])
def test_a_mistyped_flag_is_refused(entry):
    with pytest.raises(LabError) as caught:
        parse_allowed(entry)
    assert caught.value.code == "target.allow_invalid"
