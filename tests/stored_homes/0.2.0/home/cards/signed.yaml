{
 "kind": "conversation",
 "description": "A conversation agent.",
 "members": [
  "opener",
  "note",
  "closer"
 ],
 "max_turns": 3,
 "scratchpad": true,
 "sign_off": true
}