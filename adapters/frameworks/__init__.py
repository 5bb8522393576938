"""Hosting: a `python` card's agent in a process of its own."""
