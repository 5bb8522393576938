{
 "kind": "python",
 "description": "A python agent.",
 "entry": "agents.py:recall",
 "price_per_call_usd": 0.02
}