"""Collective communication on NumPy arrays, and on anything else with the buffer protocol or DLPack.

    world = tutti.Communicator.from_launcher()
    world.allreduce(values)                        # blocking, in place
    request = world.start().bcast(block, root=0)   # non-blocking
    total = world.persistent().allreduce(mine, sums)

`import tutti.torch` adds the backend "tutti" to torch.distributed.
"""

from tutti._core import Collectives, Communicator, Context, Persistent, Report, Request
from tutti._core import version as __version__
from tutti.errors import (
    ArgumentError,
    Error,
    MismatchError,
    PeerError,
    ResourceError,
    ScheduleError,
    TimedOutError,
    TransportError,
    UnavailableError,
)
from tutti.schedule import Picture, Schedule

__all__ = [
    "ArgumentError",
    "Collectives",
    "Communicator",
    "Context",
    "Error",
    "MismatchError",
    "PeerError",
    "Persistent",
    "Picture",
    "Report",
    "Request",
    "ResourceError",
    "Schedule",
    "ScheduleError",
    "TimedOutError",
    "TransportError",
    "UnavailableError",
    "__version__",
]
