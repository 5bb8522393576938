"""The model endpoint: agents' own model calls, bounded, paid for and passed on."""
