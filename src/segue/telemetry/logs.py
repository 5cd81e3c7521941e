"""Logs go through the standard `logging`, with their fields in `record.segue`. Segue installs no handler."""

import logging
from datetime import UTC, datetime

import msgspec

from segue.core.json import dumps
from segue.core.replies import Attempt

calls_log = logging.getLogger("segue.calls")


def log_attempt(record: Attempt) -> None:
    cost = "an unknown cost" if record.cost is None else f"${record.cost:.6f}"
    shown = (record.model, record.outcome, record.latency, record.usage.input, record.usage.output, cost)
    fields = {"event": "attempt"} | msgspec.to_builtins(record)
    calls_log.info("%s: %s in %.2f s, %d tokens in, %d out, %s", *shown, extra={"segue": fields})


class JsonFormatter(logging.Formatter):
    """Formats each log record as one line of JSON, with Segue's fields in it."""

    def format(self, record: logging.LogRecord) -> str:
        """One line of JSON."""
        line = {
            "timestamp": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return dumps(line | getattr(record, "segue", {})).decode()
