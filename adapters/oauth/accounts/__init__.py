"""Callers' own accounts at remotes: connecting them, and keeping their tokens fresh."""
