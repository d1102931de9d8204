"""How a request can fail, sorted by what the caller should do about it."""


class SetupError(Exception):
    """Something that the user must mend. Its text is one line, shown without a traceback."""


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class StaleError(ApiError):
    """The object has changed or gone since we saw it. The watch will say how."""


class RefusedError(ApiError):
    """Rights, validation or an admission policy say no. Asking again won't help."""


class UnavailableError(ApiError):
    """No answer, or one that says to try later. A write may have taken effect."""

    def __init__(self, code: int, message: str, retry_after: float = 0) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after


class NotLeaderError(Exception):
    """A write was held back because the Lease may have passed to another process."""
