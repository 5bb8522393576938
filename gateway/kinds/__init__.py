"""The kinds of agent that need no protocol adapter, a folder each."""
