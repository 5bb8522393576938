"""The database: one set of queries, run on SQLite or PostgreSQL."""
