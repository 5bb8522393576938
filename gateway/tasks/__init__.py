"""Tasks: what they are made of, the states they pass through, and how they are run."""
