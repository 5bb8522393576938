"""The `a2a` kind of card: calling a remote agent of any version."""
