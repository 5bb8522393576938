{
 "kind": "a2a",
 "description": "A a2a agent.",
 "url": "http://a2a.invalid"
}