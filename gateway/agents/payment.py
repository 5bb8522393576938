"""The keys with which a card pays its remote, or asks to be paid."""

from decimal import Decimal

from pydantic import Field

from isthmus.gateway.config.chain import Address, Network
from isthmus.gateway.config.values import Count, Name, Section, Url, Usd, Variable
from isthmus.gateway.money import DOLLAR, dollars, from_usd

HASH = "0x[0-9a-fA-F]{64}"
"""The form of a transaction's id, and of a payment's nonce."""
VALID_SECONDS = 600
"""The longest that a signed payment stays good."""


class Asset(Section):
    """A token that follows EIP-3009, and of which one is worth a dollar."""

    address: Address = Field(description="The token's contract.")
    name: Name = Field(description="The `name` in the contract's EIP-712 domain.")
    version: Name = Field(description="The `version` in that domain.")
    decimals: Count = Field(le=36, description="The token's decimal places. One whole token counts as one dollar.")

    def worth(self, units: int) -> int:
        """In billionths of a dollar, rounded up."""
        return -(-units * DOLLAR // int(10**self.decimals))

    def units(self, usd: Decimal) -> int:
        """Rounded up."""
        numerator, denominator = usd.as_integer_ratio()
        return -(-numerator * int(10**self.decimals) // denominator)


class Currency(Section):
    """What a payment is made in."""

    network: Network = Field(description="The chain, such as `eip155:8453` for Base.")
    asset: Asset | None = Field(default=None, description="The token. Default: the network's USDC.")


class Pay(Currency):
    max_usd: Usd = Field(description="The most that one task may pay.")
    wallet_key_env: Variable = Field(description="The variable that holds the wallet's private key.")
    approve_above_usd: Usd | None = Field(
        default=None, description="A task that would pay more than this waits for an approver. `0` holds every payment."
    )


class Sell(Currency):
    price_usd: Usd = Field(gt=0, description="What one task costs its caller.")
    pay_to: Address = Field(description="The address that is paid.")
    facilitator_url: Url = Field(description="The x402 facilitator that checks payments and puts them on the chain.")

    @property
    def terms(self) -> str:
        """For people and models."""
        return f"{dollars(from_usd(self.price_usd))} a task, paid by x402 on {self.network}"
