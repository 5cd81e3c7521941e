"""The one way to a model. Start at `execute.py`."""
