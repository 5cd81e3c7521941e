"""Long-term memories, with the vectors by which they are searched: in SQLite or PostgreSQL."""
