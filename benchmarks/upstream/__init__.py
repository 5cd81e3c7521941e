"""The upstream: a fake provider on loopback, which speaks all four formats and costs far less than any client.

It runs in a process of its own, and a script decides how it answers. A script is a function that takes JSON arguments
and returns a `Handler`. `scripts.py` has the common ones, and a benchmark may bring its own.
"""
