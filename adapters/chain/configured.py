"""The nodes and the wallet that a home's settings name. No message here quotes a variable's value."""

from __future__ import annotations

import os
from contextlib import AbstractAsyncContextManager

from isthmus.adapters.chain.endpoint import Endpoint
from isthmus.adapters.chain.ipfs import Ipfs
from isthmus.adapters.chain.node import Node, connected
from isthmus.adapters.chain.transactions import Facts, Sender
from isthmus.adapters.http.client import Outbound
from isthmus.gateway.config.chain import ChainSettings, is_wallet_key
from isthmus.gateway.errors import Invalid


class Configured:
    """Each method raises `Invalid` if what it needs is not set."""

    def __init__(self, settings: ChainSettings | None, outbound: Outbound) -> None:
        if settings is None:
            raise Invalid('No chain is named. Add "chain" to isthmus.yaml, with its "network" and "rpc_url".')
        self.settings = settings
        self.outbound = outbound

    def node(self) -> AbstractAsyncContextManager[Node]:
        url = self.settings.rpc_url or _variable(self.settings.rpc_url_env, "rpc_url_env")
        return connected(Endpoint(self.outbound, url, "chain"), self.settings.network)

    @property
    def has_ipfs(self) -> bool:
        return bool(self.settings.ipfs_url or self.settings.ipfs_url_env)

    def ipfs(self) -> Ipfs:
        if not self.has_ipfs:
            raise Invalid('This needs an IPFS node. Add "ipfs_url" under "chain" in isthmus.yaml.')
        url = self.settings.ipfs_url or _variable(self.settings.ipfs_url_env, "ipfs_url_env")
        return Ipfs(Endpoint(self.outbound, url, "IPFS"))

    def registry(self) -> str:
        if self.settings.registry is None:
            raise Invalid('No registry is named. Add its address as "registry" under "chain" in isthmus.yaml.')
        return self.settings.registry

    def sender(self, node: Node, facts: Facts) -> Sender:
        key = _variable(self.settings.wallet_key_env, "wallet_key_env")
        if not is_wallet_key(key):
            raise Invalid(f"{self.settings.wallet_key_env} must hold a private key of 64 hexadecimal digits.")
        return Sender(node, key, facts, self.settings.max_fee, self.settings.wait_seconds)


def _variable(name: str | None, key: str) -> str:
    if name is None:
        raise Invalid(f'This needs "{key}" under "chain" in isthmus.yaml.')
    if not (value := os.environ.get(name, "").strip()):
        raise Invalid(f"{name} is not set. isthmus.yaml names it as chain.{key}.")
    return value
