"""A local blockchain on loopback, and contracts for it. No public network is involved."""
