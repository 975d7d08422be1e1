"""Logs go to stderr: readable on a terminal, and one JSON object a line elsewhere."""

import logging
import os
import sys
import traceback

import structlog
from structlog.typing import Processor

_SYSLOG_PRIORITIES = {"critical": 2, "error": 3, "exception": 3, "warning": 4, "info": 6, "debug": 7}


def configure(level: str = "info") -> None:
    stamp: list[Processor] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso")]
    # Plain tracebacks: structlog's own print local variables, which would include rows and keys.
    render: list[Processor] = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    if sys.stderr.isatty():
        render = [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
    elif _stderr_is_journal():
        render.append(_with_priority)
    structlog.configure(
        processors=stamp + render,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
    )
    handler = logging.StreamHandler()  # for asyncio and aiohttp
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamp,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def _stderr_is_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno()) if "JOURNAL_STREAM" in os.environ else None
    return stream is not None and os.environ["JOURNAL_STREAM"] == f"{stream.st_dev}:{stream.st_ino}"


def _with_priority(logger: object, level: str, line: object) -> str:
    """The journal strips this prefix, and `journalctl -p` filters by it. See sd-daemon(3)."""
    return f"<{_SYSLOG_PRIORITIES.get(level, 6)}>{line}"


def failure(event: str, error: BaseException) -> None:
    """Log a bug. Not its message, which may quote a row; and as text, since in a program that embeds a
    peer structlog would print each frame's variables."""
    trace = "".join(traceback.format_tb(error.__traceback__))
    structlog.get_logger().error(event, error=type(error).__name__, trace=trace)


class _Stderr:
    def write(self, line: str) -> None:
        try:
            sys.stderr.write(line + "\n")
            sys.stderr.flush()
        except OSError:
            pass  # a log on a full disk, or a closed pipe, must not stop the peer

    debug = info = warning = error = critical = write
