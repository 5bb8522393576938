{
 "kind": "claude",
 "description": "A claude agent.",
 "model": "claude-sonnet-5-6",
 "system": "You are the assistant.",
 "max_tokens": 300,
 "tools": [
  "note",
  "held"
 ],
 "memory": true
}