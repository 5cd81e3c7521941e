"""Turns an exception into a message for the user."""

from segue.core.errors import Error
from segue.core.secret import redact


def describe_failure(error: Exception) -> str:
    """Describe an exception in one message, without a traceback."""
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        if error.filename:
            return f"{error.filename}: {error.strerror}."
        return f"{error.strerror}."
    return redact(f"Unexpected {type(error).__name__}: {error}. Set SEGUE_DEBUG=1 to see where.")
