"""The repairs that turn a request into one that a model accepts."""
