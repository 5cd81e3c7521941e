"""The kinds of call, each one `Operation`."""
