kind: python
description: Delegates.
entry: tests.support.agents:delegator
tools: [asker]
options: {to: asker}
