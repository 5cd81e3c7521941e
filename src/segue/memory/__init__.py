"""Long-term memory: lasting facts about a user, recalled in any session and on any model."""
