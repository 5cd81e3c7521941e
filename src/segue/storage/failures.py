"""A driver's failure as a `StoreError` that holds no password."""

import re
from collections.abc import Awaitable
from typing import TypeVar
from urllib.parse import unquote

from segue.core.errors import Error, StoreError
from segue.core.secret import redact

T = TypeVar("T")


async def guarded(work: Awaitable[T], failures: tuple[type[Exception], ...], store: str, url: str = "") -> T:
    """Await `work`, and turn any of the driver's `failures` into a `StoreError`."""
    try:
        return await work
    except Error:
        raise
    except failures as failure:
        cause = str(failure).rstrip(".") or type(failure).__name__
    # Raised out here, the error has no `__context__` through which a password could be read.
    passwords = re.findall(r"(?<=:)[^:/@]+(?=@)|(?<=password=)[^&]+", url)
    cause = redact(cause, [*passwords, *map(unquote, passwords)])
    raise StoreError(f"{store} failed: {cause}. Check the store's URL, and that it can be reached and written to.")


def too_new(name: str, stored: int, known: int) -> StoreError:
    """The refusal of data that a later release wrote."""
    return StoreError(
        f"The store holds {name} in format {stored}, and this Segue reads up to format {known}. "
        "Nothing was changed. Upgrade Segue, or use another store."
    )
