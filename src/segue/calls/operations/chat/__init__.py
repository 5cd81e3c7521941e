"""A model's next message. Start at `operation.py`."""
