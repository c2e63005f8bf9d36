"""The exceptions: one class for each cause of failure."""


class Error(RuntimeError):
    """Any failure of Tutti's. Its `cause` has the name that the C++ API gives it."""

    cause: str


class ArgumentError(Error, ValueError, TypeError):
    """An argument or a setting is wrong, or this rank has aborted the communicator."""

    cause = "argument"


class ScheduleError(Error):
    """A schedule has a fault, or does not apply to this call."""

    cause = "schedule"


class UnavailableError(Error):
    """A transport, an engine or a launcher that was asked for is not there."""

    cause = "unavailable"


class ResourceError(Error):
    """Memory, locked memory or descriptors ran out."""

    cause = "resource"


class PeerError(Error):
    """Another rank died, left or failed."""

    cause = "peer"


class MismatchError(Error):
    """Ranks disagree on a call or a setting."""

    cause = "mismatch"


class TimedOutError(Error):
    """A call did not end in time."""

    cause = "timeout"


class TransportError(Error):
    """The network or the device reported a fault."""

    cause = "transport"


# The native module looks classes up here, by the number of their `tutti::Cause`.
BY_CAUSE = (
    ArgumentError,
    ScheduleError,
    UnavailableError,
    ResourceError,
    PeerError,
    MismatchError,
    TimedOutError,
    TransportError,
)
