kind: python
description: Asks.
entry: tests.support.agents:asker
price_per_call_usd: 0.02
