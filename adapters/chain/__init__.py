"""What touches a blockchain. Its libraries are the extra `chain`, and are imported only when a card or command asks."""
