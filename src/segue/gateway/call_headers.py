"""The `x-segue-*` response headers, which tell a caller how its call went."""

import json
from collections.abc import Sequence

from segue.core.records import Attempt, Change, total_cost

_MAX_CHANGES_SIZE = 3000
"""The most bytes in the header that lists the changes. nginx allows 4 KB for all headers together."""
_MAX_CHANGE_LENGTH = 300
_SEPARATOR = ", "


def build_call_headers(model: str, attempt_count: int, changes: Sequence[Change]) -> list[tuple[bytes, bytes]]:
    """Build the headers for a call whose cost is not known yet, such as a stream that is starting."""
    headers = [(b"x-segue-model", model.encode("unicode_escape")), (b"x-segue-attempts", b"%d" % attempt_count)]
    if changes:
        headers.append((b"x-segue-changes", _encode_changes(changes)))
    return headers


def build_final_headers(
    model: str, attempts: Sequence[Attempt], changes: Sequence[Change]
) -> list[tuple[bytes, bytes]]:
    """Build the headers for a call that is over. They include its cost, if every price is known."""
    headers = build_call_headers(model, len(attempts), changes)
    cost = total_cost(list(attempts))
    if cost is not None:
        headers.append((b"x-segue-cost", b"%.9f" % cost))
    return headers


def _encode_changes(changes: Sequence[Change]) -> bytes:
    """Encode as many changes as fit, as a JSON list of strings."""
    entries = []
    size = 0
    for change in changes:
        # The standard library writes only ASCII, so no text can break out of the header.
        entry = json.dumps(f"{change.kind}: {change}"[:_MAX_CHANGE_LENGTH])
        size += len(entry) + len(_SEPARATOR)
        if size > _MAX_CHANGES_SIZE:
            entries.append('"and more"')
            break
        entries.append(entry)
    return f"[{_SEPARATOR.join(entries)}]".encode()
