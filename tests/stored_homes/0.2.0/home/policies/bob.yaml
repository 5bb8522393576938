{
 "match": {
  "callers": [
   "bob"
  ]
 },
 "approval": {
  "when": "always",
  "by": [
   "leads"
  ]
 }
}