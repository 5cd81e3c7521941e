"""Finding the older turns that bear on a question."""
