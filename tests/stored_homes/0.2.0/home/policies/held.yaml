{
 "match": {
  "agents": [
   "held"
  ]
 },
 "approval": {
  "when": "always",
  "by": [
   "leads"
  ]
 }
}