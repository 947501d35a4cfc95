"""What a test can catch."""

from collections.abc import Iterator
from contextlib import contextmanager

from hushkube.api.status import ApiError
from hushkube.base.errors import FatalError


class ClusterError(Exception):
    """The cluster refused something, or could not start."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        """The HTTP status, if it was a request that failed."""


class ExplorationError(ClusterError):
    """A scenario has a mistake, or its operator does not work even when it is not disturbed."""


class WaitTimeout(AssertionError):
    """What `wait_for` waited for did not happen in time."""


class NotQuiet(AssertionError):
    """A client kept calling the API inside `expect_quiet`."""


class OperatorExited(AssertionError):
    """The operator has ended without being asked to. The message has its last output."""


class FaultNeverFired(AssertionError):
    """The `with` block of a `fail_requests` has ended, and no request has failed by it."""


class ClusterWarning(UserWarning):
    """A test has asked for something that had no effect."""


@contextmanager
def as_cluster_error() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise ClusterError(error.message, error.code) from None
    except FatalError as error:
        raise ClusterError(str(error)) from None
