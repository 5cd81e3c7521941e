"""Sessions, which are stored conversations: in memory, in SQL or in Redis."""
