"""Signed records of finished runs, which anybody with the gateway's public keys can check."""
