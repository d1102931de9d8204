"""Sets up the operator's logging."""

import logging

from abreast.api import names
from abreast.api.text import one_line


class _OneLine(logging.Formatter):
    """Sanitizes every log message, since user-supplied text also arrives inside errors from the API server and kopf."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        if record.name == names.GANG_LOG:
            return record.message
        record.message = one_line(record.message)
        return super().formatMessage(record)


def is_worth_logging(record: logging.LogRecord) -> bool:
    """uvloop reports a fatal error if a request is cancelled just as its TLS handshake ends, yet nothing is lost."""
    return not (record.exc_info and "SSL protocol" in record.msg and "the handler is closed" in str(record.exc_info[1]))


def start_logging(*, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("abreast").setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("asyncio").addFilter(is_worth_logging)
    logging.getLogger("kopf.objects").setLevel(logging.CRITICAL)  # kopf logs each refused pod as an error
    # kopf warns that it is not on the main thread.
    logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)
