"""What each budget has spent and reserved, in memory, in SQL or in Redis."""
