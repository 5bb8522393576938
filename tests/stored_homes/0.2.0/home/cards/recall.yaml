{
 "kind": "python",
 "description": "A python agent.",
 "entry": "agents.py:recall"
}