kind: python
description: Calls.
entry: tests.support.agents:delegator
tools: [asker]
options: {to: asker}
