"""Policies: what they say, how they combine, and the money and rates they govern."""
