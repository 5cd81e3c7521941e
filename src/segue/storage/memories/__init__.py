"""Where long-term memories are kept."""
