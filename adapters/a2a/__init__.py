"""A2A, served and called, in every version."""
