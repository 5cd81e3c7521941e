"""A module for each column of the library table.

Each has a function for each kind of call: `small`, `small_sync`, `long` and `stream`. It takes the upstream's address,
sets up a client and its native input once, and gives a function that makes one call and returns the reply's text.
"""

from collections.abc import Awaitable, Callable

Call = Callable[[], Awaitable[str]]
SyncCall = Callable[[], str]
