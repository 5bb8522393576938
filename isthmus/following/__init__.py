"""Following one task from a terminal, on the home itself or through a running gateway."""
