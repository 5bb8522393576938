kind: conversation
description: >-
  Risk, compliance and quantitative reviewers each assess an investment proposal alone, and a chair merges their views
  into one recommendation. Send the proposal with its size, its reasons and any limits that apply.
visibility: public
members: [risk-reviewer, compliance-reviewer, quant-reviewer]
flow: panel
aggregator: committee-chair
