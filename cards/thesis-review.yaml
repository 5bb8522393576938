kind: conversation
description: >-
  An analyst writes an equity thesis and defends it until a reviewer approves it. Send the company, the question and
  whatever figures you have. Returns the outcome, the final thesis and the transcript.
visibility: public
members: [analyst, reviewer]
flow: round_robin
max_turns: 8
stop:
  - {keyword: APPROVED, from: reviewer}
