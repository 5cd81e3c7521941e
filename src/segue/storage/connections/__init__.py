"""Connections to SQLite, PostgreSQL and Redis. Nothing here knows what is stored in them."""
