{
 "public_url": "http://localhost",
 "webhooks": {
  "allow_private": [
   "127.0.0.1"
  ]
 },
 "prices": {
  "claude-sonnet-5-6": {
   "input": 2,
   "output": 10,
   "cache_read": 0.1,
   "cache_write": 2.5
  }
 }
}