{
 "kind": "claude",
 "description": "A claude agent.",
 "model": "claude-sonnet-5-6",
 "system": "You are the closer.",
 "max_tokens": 300
}