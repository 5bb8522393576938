kind: python
description: Echoes.
entry: tests.support.agents:echo
price_per_call_usd: 0.01
