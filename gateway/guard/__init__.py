"""Guards: marking, screening and redaction of text that nobody vouches for."""
