{
 "match": {
  "callers": [
   "dave"
  ]
 },
 "budgets": [
  {
   "per": "caller",
   "period": "day",
   "max_cost_usd": 0.05
  }
 ]
}