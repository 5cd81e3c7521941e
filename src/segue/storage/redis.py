"""The Redis connection, for code outside this package that runs commands of its own.

`segue.storage` does not export it, so that programs without Redis do not import it.
"""

from segue.storage.connections.redis import RedisConnection

__all__ = ["RedisConnection"]
