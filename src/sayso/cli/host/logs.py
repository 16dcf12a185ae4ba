"""The log of `sayso serve`: one line a record, and no tracebacks, which can quote secrets."""

import json
import logging
import sys
from datetime import UTC, datetime

from sayso.node.counters import changes
from sayso.node.runtime import log
from sayso.presentation.display import visible


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = _error(record)
        message = record.getMessage().strip() + (f" ({error})" if error else "")
        return (
            f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname} {visible(message)}"
        )


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().strip(),
            **getattr(record, "sayso", {}),
        }
        if error := _error(record):
            line["error"] = error
        return json.dumps(line)


def _error(record: logging.LogRecord) -> str | None:
    kind = record.exc_info and record.exc_info[0]
    return kind.__name__ if kind else None


def show(*, as_json: bool) -> None:
    """Text gives way to logging that the project's own code has set up. JSON was asked for."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if as_json else _Text())
    logging.basicConfig(handlers=[handler], force=as_json)
    logging.captureWarnings(as_json)
    log.setLevel(logging.INFO)
    if changes.level == logging.NOTSET:
        changes.setLevel(logging.INFO if as_json else logging.WARNING)
