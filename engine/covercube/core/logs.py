"""The command's log: plain lines on stderr, or one JSON object a line if COVERCUBE_LOG is json."""

import json
import logging
import os
from datetime import UTC, datetime

from covercube.core.errors import redact

log = logging.getLogger("covercube")


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = redact(record.getMessage())
        if os.environ.get("COVERCUBE_LOG", "").lower() != "json":
            return f"error: {message}" if record.levelno >= logging.ERROR else message
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        return json.dumps(
            {"time": time, "level": record.levelname.lower(), "message": message, **getattr(record, "fields", {})}
        )


def to_stderr() -> None:
    """Libraries' warnings pass through here too, since they can quote a signed URL."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    handler.addFilter(lambda record: record.name == log.name or record.levelno >= logging.WARNING)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)
    logging.getLogger("distributed.worker.state_machine").setLevel(logging.ERROR)  # it warns of each cancelled task
