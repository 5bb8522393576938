"""Runs: a root task and its children, worked on by one process under a lease."""
