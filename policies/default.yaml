# Applies to every call, since it has no `match`. Another file can be stricter; to be looser it must say `overrides: [default]`.
run:
  max_cost_usd: 0.50   # for one task and all the tasks under it
  max_seconds: 900     # working time; waiting for a person does not count
guard:
  injection: block     # or flag, off: text that tries to take over an agent
  secrets: redact      # or flag, off: keys and tokens in what agents say

# To limit spending across runs as well:
# budgets:
#   - {per: caller, period: day, max_cost_usd: 20}
