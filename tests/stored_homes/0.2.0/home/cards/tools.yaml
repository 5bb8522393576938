{
 "kind": "mcp",
 "description": "A mcp agent.",
 "url": "http://mcp.invalid/mcp",
 "expose": [
  "echo",
  "ask",
  "work"
 ],
 "safe_to_repeat": [
  "work"
 ]
}