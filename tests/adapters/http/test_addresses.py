import pytest

from isthmus.adapters.http.addresses import AddressRule

NOT_PUBLIC = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.31.255.255 192.168.0.1 198.18.0.1 224.0.0.1 255.255.255.255
    :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1
    64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001:0:1::1
"""
PUBLIC = "93.184.216.34 100.128.0.1 172.32.0.1 2606:2800::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822 2002:5db8:d822::"


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_an_address_that_is_not_public_is_refused_as_a_host_and_behind_a_name(address):
    assert not AddressRule().permits_host(address)
    assert not AddressRule().permits("hooks.example", address)


@pytest.mark.parametrize("address", PUBLIC.split())
def test_a_public_address_is_permitted(address):
    assert AddressRule().permits_host(address)
    assert AddressRule().permits("hooks.example", address)


@pytest.mark.parametrize("host", ["2130706433", "127.1", "0x7f.0.0.1", "0X7F000001", "0177.0.0.1", "127.0.0.1.", ""])
def test_odd_numeric_hosts_are_refused(host):
    assert not AddressRule().permits_host(host)


def test_the_allow_list_takes_names_addresses_and_ranges():
    rule = AddressRule(["Hooks.Internal", "192.168.1.5", "10.1.0.0/16", "[::1]"])
    assert rule.permits("hooks.internal.", "172.16.0.9")
    assert not rule.permits("a.hooks.internal", "172.16.0.9")
    assert all(map(rule.permits_host, ["192.168.1.5", "10.1.255.1", "::ffff:10.1.0.1", "::1", "1.example"]))
    assert not any(map(rule.permits_host, ["192.168.1.6", "10.2.0.1", "127.0.0.1"]))
