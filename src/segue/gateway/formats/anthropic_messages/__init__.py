"""Anthropic Messages, as the gateway serves it."""
