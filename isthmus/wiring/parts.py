"""What has been put together, for each site and command to take from."""

from dataclasses import dataclass

from adapters.http.client import Outbound
from adapters.store.database import Database
from adapters.telemetry.observer import Telemetry
from gateway.gateway import Gateway
from gateway.identity.vault import Vault


@dataclass(frozen=True)
class Parts:
    gateway: Gateway
    database: Database
    outbound: Outbound
    vault: Vault
    telemetry: Telemetry
