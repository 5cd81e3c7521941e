"""Access keys, in SQL or in Redis. A key is found by its name, or by the digest of its secret."""
