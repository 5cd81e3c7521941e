"""Reads the input of a batch, one line at a time."""

import codecs
import hashlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from segue.core.errors import InputError
from segue.core.json import Json, dumps
from segue.core.options import Options

_DIGEST_LENGTH = 16


class InputLine(Struct, frozen=True):
    """One line of the input."""

    number: int
    """Its position in the file, counted from 1. Empty lines count too."""
    fields: Json = {}
    """The line's JSON object. A line that is a string has that string as its `prompt`."""
    digest: str = ""
    """A hash of the fields and the command's options. Spaces and the order of keys in the line do not change it."""
    parse_error: str = ""
    """Why the line could not be read, if it could not."""

    @property
    def needs_default_model(self) -> bool:
        """Whether the line can be read, and names neither a model nor a purpose."""
        return not (self.parse_error or self.fields.get("model") or self.fields.get("purpose"))


def read_input_lines(path: Path, options: Options) -> Iterator[InputLine]:
    """Yield each line that is not empty. A line that cannot be read is yielded too, with its error.

    Raises:
        InputError: The file is one JSON list, and not JSON Lines.
    """
    with path.open("rb") as file:
        for number, raw_line in enumerate(file, 1):
            content = raw_line.removeprefix(codecs.BOM_UTF8).strip()
            if number == 1 and content.startswith(b"["):
                raise InputError(f"{path} is a JSON list. Put each item on a line of its own, as `jq -c .[]` does.")
            if content:
                yield _parse_line(number, content, options)


def _parse_line(number: int, content: bytes, options: Options) -> InputLine:
    try:
        value = msgspec.json.decode(content.decode(), type=str | Json)
        fields = {"prompt": value} if isinstance(value, str) else value
        return InputLine(number, fields, _compute_digest(fields, options))
    except UnicodeDecodeError:
        return InputLine(number, parse_error="It is not UTF-8. Save the file as UTF-8.")
    except (msgspec.DecodeError, RecursionError) as error:
        return InputLine(number, parse_error=f"{error}. Each line must be one JSON string or object.")


def _compute_digest(fields: Json, options: Options) -> str:
    """Hash what a line asks. Output files hold these digests, so any change here stops them from being resumed."""
    encoded = msgspec.json.encode([fields, dumps(options)], order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:_DIGEST_LENGTH]
