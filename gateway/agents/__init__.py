"""Agents: their cards, the handle they run with, and the kinds that need no adapter."""
