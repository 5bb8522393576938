"""What payments need of the x402 package. Nothing here makes a request. Only `library` imports it."""

from eth_account import Account
from x402.mechanisms.evm.default_assets import DEFAULT_ASSETS
from x402.mechanisms.evm.exact.client import ExactEvmScheme
from x402.schemas import PaymentRequirements

from isthmus.adapters.http.x402 import Offer
from isthmus.gateway.agents.payment import VALID_SECONDS, Asset
from isthmus.gateway.json import Json


def usdc(network: str) -> Asset | None:
    for known in DEFAULT_ASSETS.get(network, ()):
        if known["symbol"].startswith("USDC") and "asset_transfer_method" not in known:
            return Asset(
                address=known["asset"], name=known["name"], version=known["version"], decimals=known["decimals"]
            )
    return None


def authorization(key: str, asset: Asset, offer: Offer) -> dict[str, Json]:
    """A signed transfer of the offer's amount to its payee. The card names the token, and the seller does not."""
    terms = PaymentRequirements(
        scheme="exact",
        network=offer.network,
        asset=asset.address,
        amount=offer.amount,
        pay_to=offer.pay_to,
        max_timeout_seconds=min(offer.max_timeout_seconds, VALID_SECONDS),
        extra={"name": asset.name, "version": asset.version},
    )
    return ExactEvmScheme(Account.from_key(key)).create_payment_payload(terms)
