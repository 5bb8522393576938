# What the policies must say. `isthmus test` checks each case, and calls no agent.
- {agent: code-review, caller: ivy, expect: allowed, max_cost_usd: 0.50}
- {agent: committee-chair, caller: ivy, expect: denied}   # it is internal
- {agent: committee-chair, via: [committee], caller: ivy, expect: allowed}

# As you add policies, add what they are for:
# - {agent: analyst, caller: ivy, groups: [interns], expect: denied}
# - {agent: bank.pay, caller: ivy, arguments: {amount: 500}, expect: approval}
