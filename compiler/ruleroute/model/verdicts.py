"""What the results share that have a verdict."""

from ruleroute.diagnostics import RulerouteError


class RulesFailed(RulerouteError):
    """A result is not `ok`. It is the attribute `result`."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class HasVerdict:
    __slots__ = ()

    @property
    def ok(self) -> bool:
        raise NotImplementedError

    def _failure(self) -> str:
        """Why it is not ok, without any value of the data."""
        raise NotImplementedError

    def raise_for_status(self) -> None:
        """Raises RulesFailed unless it is `ok`."""
        if not self.ok:
            raise RulesFailed(self._failure(), self)
