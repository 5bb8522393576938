{
 "budgets": [
  {
   "per": "all",
   "period": "month",
   "max_cost_usd": 10
  }
 ],
 "approval": {
  "when": "never"
 }
}