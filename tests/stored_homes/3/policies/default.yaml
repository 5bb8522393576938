budgets:
  - {per: caller, period: month, max_cost_usd: 1}
