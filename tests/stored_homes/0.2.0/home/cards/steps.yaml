{
 "kind": "python",
 "description": "A python agent.",
 "entry": "agents.py:steps",
 "tools": [
  "note",
  "held"
 ]
}