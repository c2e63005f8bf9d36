"""The process group: its messages, its names and its end."""

from __future__ import annotations

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import Store, Work

import tutti
from tutti.torch.collectives import Collectives, only
from tutti.torch.messages import Messages

_MOST_RANKS_NAMED = 16
_SECONDS_TO_END = 5


class ProcessGroupTutti(Collectives):
    """A process group of the backend "tutti". Its `communicator` can be told which schedules to use."""

    # torch asks a group's backend about these.
    supports_coalescing = False
    supports_splitting = False

    def __init__(self, communicator: tutti.Communicator, store: Store, global_ranks: Sequence[int]) -> None:
        super().__init__(communicator)
        self._store = store
        self._messages = Messages(communicator)
        self._name = ""
        self._description = ""
        if list(global_ranks) != list(range(len(global_ranks))):
            named = ", ".join(map(str, global_ranks[:_MOST_RANKS_NAMED]))
            more = ", ..." if len(global_ranks) > _MOST_RANKS_NAMED else ""
            communicator.label = f"in the group of the global ranks {named}{more} (below, they count from 0)"

    def send(self, tensors: list[Tensor], dstRank: int, tag: int = 0) -> Work:
        return self._messages.start(only(tensors), self._rank, dstRank, _checked(tag))

    def recv(self, tensors: list[Tensor], srcRank: int, tag: int = 0) -> Work:
        return self._messages.start(only(tensors), srcRank, self._rank, _checked(tag))

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        raise NotImplementedError("the backend tutti can't receive from any source: give recv its src")

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        default = timedelta(seconds=self.communicator.timeout)
        self._messages.roll_call(default if timeout is None else timeout, wait_all_ranks)

    def set_timeout(self, timeout: timedelta) -> None:
        """Change how long a wait may last."""
        for communicator in self._communicators():
            communicator.timeout = timeout.total_seconds()

    def abort(self) -> None:
        """Fail all operations of the group, on all its ranks."""
        reason = "the process group was aborted"
        self._messages.end(reason)
        for communicator in self._communicators():
            communicator.abort(reason)

    def shutdown(self) -> None:
        """Leave the group. An operation that is under way gets a few seconds to end."""
        deadline = time.monotonic() + _SECONDS_TO_END
        for communicator in self._communicators():
            communicator.close(max(deadline - time.monotonic(), 0))
        self._finish_staged()

    def _communicators(self) -> list[tutti.Communicator]:
        return [self.communicator, *self._messages.pairs()]

    # The rest is what a ProcessGroup would ask of its backends in C++. This one is its own backend.

    def _get_backend(self, device: torch.device) -> Any:
        return self

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def get_group_store(self) -> Store:
        return self._store

    def getBackendName(self) -> str:
        return "tutti"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    # Older versions of torch don't route these through the methods above.
    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)
    _set_group_name = setGroupName
    _set_group_desc = setGroupDesc


def _checked(tag: int) -> int:
    if tag < 0:
        raise tutti.ArgumentError(f"a tag can't be negative, and this one is {tag}")
    return tag
