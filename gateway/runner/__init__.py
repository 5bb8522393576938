"""Running tasks: admitting each, performing it under a lease, and taking over those of a process that has died."""
