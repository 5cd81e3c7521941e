"""Bytes that are kept under a key until they expire, in memory or in Redis."""
