"""Defines the ways in which a request can fail, grouped by what the caller should do about it."""


class SetupError(Exception):
    """A problem that the user must fix. Its text is one line, shown without a traceback."""


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class StaleError(ApiError):
    """HTTP 404, 409 or 410: the object has changed or gone since it was read. The watch will deliver the change."""


class RefusedError(ApiError):
    """RBAC, validation or an admission policy rejected the request. Retrying won't help."""


class UnavailableError(ApiError):
    """There was no response, or the response says to retry later. A write may still have taken effect."""

    def __init__(self, code: int, message: str, retry_after: float = 0) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after


class NotLeaderError(Exception):
    """A write was not sent because the Lease may have passed to another process."""
