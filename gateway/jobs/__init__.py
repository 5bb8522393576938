"""What a kind of agent works with while it performs a task."""
