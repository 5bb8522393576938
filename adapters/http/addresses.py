"""Which addresses may be reached at a caller's word."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

# Listed here because `ipaddress` answers differently from one patch release of Python to the next.
_NOT_PUBLIC = tuple(
    ip_network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host services, which look public.
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        "2001::/23",
        "2001:db8::/32",
        "3fff::/20",
    )
)
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


class AddressRule:
    """Public addresses, and whatever `allowed` lists: host names, addresses or CIDR ranges."""

    def __init__(self, allowed: Iterable[str] = ()) -> None:
        self.replace(allowed)

    def replace(self, allowed: Iterable[str]) -> None:
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allowed:
            try:
                self._networks.append(ip_network(_plain(entry), strict=False))
            except ValueError:
                self._names.add(_plain(entry))

    def lists(self, name: str) -> bool:
        return _plain(name) in self._names

    def permits(self, host: str, address: str) -> bool:
        """Whether `address`, to which a URL's `host` led, may be dialled."""
        try:
            parsed = ip_address(address)
        except ValueError:
            return False
        target = _carried(parsed)
        if self.lists(host) or any(target in each or parsed in each for each in self._networks):
            return True
        if target.version == 6 and target not in _GLOBAL_UNICAST:
            return False
        return not any(target in network for network in _NOT_PUBLIC)

    def permits_host(self, host: str) -> bool:
        """What can be told before a look-up. A name passes, and its addresses must then pass `permits`."""
        host = _plain(host)
        # Resolvers read `127.1`, `0x7f.0.0.1` and `2130706433` as addresses, and not all in the same way.
        if ":" in host or _NUMBER.fullmatch(host.rpartition(".")[2]):
            return self.permits(host, host)
        return bool(host)


def _plain(host: str) -> str:
    return host.strip("[]").rstrip(".").lower()


def _carried(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
