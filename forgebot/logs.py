"""Writes the log: one line per event on standard error, as `key=value` pairs."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure() -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        # Plain tracebacks, since the fancy ones print local variables, secrets included.
        structlog.processors.format_exc_info,
    ]
    # It writes values with repr, so nobody's text can start a line or control a terminal.
    render = structlog.processors.KeyValueRenderer(key_order=["time", "level", "event"])
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    formatter = structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=shared)
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    # It would repeat every failure to connect, of which the engine says the first.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
