"""The catalogue: what Segue knows about providers, models and prices.

The knowledge is kept in data files. A provider's files are read when that provider is first used.
"""
