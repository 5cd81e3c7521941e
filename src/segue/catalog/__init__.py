"""Providers, models and prices as data, read for each provider on first use."""
