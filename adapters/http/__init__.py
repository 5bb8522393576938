"""HTTP plumbing that the other adapters share."""
