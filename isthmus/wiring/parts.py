"""What has been put together, for each site and command to take from."""

from dataclasses import dataclass

from isthmus.adapters.http.client import Outbound
from isthmus.adapters.process.children import Children
from isthmus.adapters.store.database import Database
from isthmus.adapters.telemetry.observer import Telemetry
from isthmus.gateway.gateway import Gateway
from isthmus.gateway.identity.vault import Vault
from isthmus.wiring.accounts import Accounts
from isthmus.wiring.models import Models


@dataclass(frozen=True)
class Parts:
    """The core, and the adapters that several sites share."""

    gateway: Gateway
    database: Database
    outbound: Outbound
    vault: Vault
    telemetry: Telemetry
    models: Models
    children: Children
    accounts: Accounts
