"""DBOS's settings, its logging, and the form in which it stores values."""

import json
import logging
from datetime import datetime
from typing import Any

from dbos import DBOS, DBOSClient, Serializer

from ..errors import describe, redact
from ..support.logs import log
from .database import Database

VERSION = "1"  # pinned, so that new code takes over the runs of old code
_APP = "b4run"
_logger = logging.getLogger("dbos")


def create(database: Database, executor: str) -> None:
    """Makes the process's one instance, not yet launched."""
    _logger.handlers = _logger.handlers or [_ToOurLog()]
    _logger.propagate = False
    DBOS(
        config={
            "name": _APP,
            "application_version": VERSION,
            "executor_id": executor,
            "system_database_engine": database.engine,
            "dbos_system_schema": database.schema,
            "serializer": _Json(),
            "use_listen_notify": False,  # it does not hold behind PgBouncer
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )


def client(database: Database) -> DBOSClient:
    return DBOSClient(
        system_database_engine=database.engine,
        dbos_system_schema=database.schema,
        serializer=_Json(),
        application_name=_APP,
    )


def silence() -> None:
    """For a shutdown, since it reports what is handed over as errors."""
    _logger.setLevel(logging.CRITICAL)


def destroy(patience: int) -> None:
    DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=patience)


class _Json(Serializer):
    """In place of pickle."""

    def serialize(self, data: Any) -> str:
        return json.dumps(
            data, default=lambda each: each.isoformat() if isinstance(each, datetime) else describe(each)
        )

    def deserialize(self, serialized_data: str) -> Any:
        return json.loads(serialized_data)

    def name(self) -> str:
        return "b4run_json"


class _ToOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = f" {describe(getattr(error, 'orig', None) or error)}" if error else ""
        log.log(record.levelno, "DBOS: %s%s", redact(record.getMessage()), cause)
