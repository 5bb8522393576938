"""Tasks: what they are made of, the states they pass through, and what callers can do with them."""
