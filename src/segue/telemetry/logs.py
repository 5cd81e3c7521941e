"""Logs. They go through the standard `logging`, with their fields in `record.segue`. Segue installs no handler."""

import logging
from datetime import UTC, datetime

import msgspec

from segue.core.json import dumps
from segue.core.records import Attempt

calls_log = logging.getLogger("segue.calls")


def log_attempt(record: Attempt) -> None:
    """Log one line about an attempt, with all of the record's fields attached."""
    cost = "an unknown cost" if record.cost is None else f"${record.cost:.6f}"
    fields = {"event": "attempt"} | msgspec.to_builtins(record)
    calls_log.info(
        "%s: %s in %.2f s, %d tokens in, %d out, %s",
        record.model,
        record.outcome,
        record.latency,
        record.usage.input,
        record.usage.output,
        cost,
        extra={"segue": fields},
    )


class JsonFormatter(logging.Formatter):
    """Formats each log record as one line of JSON.

    A line has `timestamp`, `level`, `logger` and `message`, and `exception` if there was one. A line from Segue also
    has the fields of its event, such as an attempt's `call_id`, `model` and `cost`.

    Example:
        ```python
        handler = logging.StreamHandler()
        handler.setFormatter(segue.JsonFormatter())
        logging.basicConfig(level=logging.INFO, handlers=[handler])
        ```
    """

    def format(self, record: logging.LogRecord) -> str:
        """Return the record as a JSON object, without a line break."""
        line = {
            "timestamp": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        segue_fields = getattr(record, "segue", {})
        return dumps(line | segue_fields).decode()
