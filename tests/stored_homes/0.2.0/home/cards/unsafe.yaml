{
 "kind": "mcp",
 "description": "A mcp agent.",
 "url": "http://mcp.invalid/mcp",
 "expose": [
  "work"
 ]
}