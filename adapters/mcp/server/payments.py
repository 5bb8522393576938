"""How a tool's result asks for a payment, and says what became of one."""

from isthmus.adapters.http.x402 import SETTLEMENT_META
from isthmus.adapters.mcp.server.results import Result, error_result
from isthmus.gateway.errors import PaymentRequired
from isthmus.gateway.json import Json
from isthmus.gateway.tasks.parts import json_text


def demand_result(unpaid: PaymentRequired, tool: str) -> Result:
    demand = unpaid.demand(f"mcp://tool/{tool}")
    content = [{"type": "text", "text": json_text(demand)}]
    return {**error_result(unpaid), "content": content, "structuredContent": demand}


def with_settlement(result: Result, settlement: Json) -> Result:
    return {**result, "_meta": {**result.get("_meta", {}), SETTLEMENT_META: settlement}} if settlement else result
