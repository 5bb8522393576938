{
 "match": {
  "callers": [
   "carol"
  ]
 },
 "run": {
  "max_turns": 3,
  "on_limit": "ask"
 }
}