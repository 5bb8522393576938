"""What the kinds that run a program share: starting it, bounding it and ending it."""
