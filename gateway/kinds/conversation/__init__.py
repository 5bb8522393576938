"""Conversations: cards that talk to each other."""
