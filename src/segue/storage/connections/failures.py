"""The `StoreError`s that all connections raise. None of them holds a password."""

import re
from collections.abc import Awaitable
from typing import TypeVar
from urllib.parse import unquote

from segue.core.errors import Error, StoreError
from segue.core.secret import redact

T = TypeVar("T")

# The password in `user:password@host`, or in `?password=...`.
_PASSWORD_IN_URL = r"(?<=:)[^:/@]+(?=@)|(?<=password=)[^&]+"


async def translate_errors(
    work: Awaitable[T], driver_errors: tuple[type[Exception], ...], store_name: str, url: str = ""
) -> T:
    """Await `work`, and turn any of the `driver_errors` into a `StoreError` without the password that is in `url`."""
    try:
        return await work
    except Error:
        raise
    except driver_errors as error:
        cause = str(error).rstrip(".") or type(error).__name__
    # Outside the `except` block, the new error gets no `__context__`, from which a password could be read.
    passwords = re.findall(_PASSWORD_IN_URL, url)
    decoded_passwords = [unquote(password) for password in passwords]
    cause = redact(cause, passwords + decoded_passwords)
    raise StoreError(f"{store_name} failed: {cause}. Check the store's URL, and that it can be reached and written to.")


def require_known_version(component: str, stored_version: int, known_version: int) -> None:
    """Refuse data that a later release wrote, in a format that this release does not know."""
    if stored_version > known_version:
        raise StoreError(
            f"The store holds {component} in format {stored_version}, "
            f"and this Segue reads up to format {known_version}. "
            "Nothing was changed. Upgrade Segue, or use another store."
        )
