"""What the core asks of the database, and following what is written there."""
