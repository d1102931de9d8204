"""The operator's log."""

import logging

from abreast.api.text import one_line


class _OneLine(logging.Formatter):
    """Users' text reaches the log in messages of the API server and of kopf too."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        record.message = one_line(record.message)
        return super().formatMessage(record)


def start_logging(*, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("abreast").setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("kopf.objects").setLevel(logging.CRITICAL)  # it logs each refused pod as an error
    logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)  # it warns of its thread
