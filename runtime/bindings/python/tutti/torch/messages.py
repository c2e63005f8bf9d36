"""Send and receive. A message is a broadcast in a group of two, which its sender and receiver make alone."""

import threading
import time
from collections import Counter
from datetime import timedelta
from weakref import WeakSet

from torch import Tensor

import tutti
from tutti.torch.operation import Operation
from tutti.torch.staging import Staging
from tutti.torch.work import TuttiWork

# A pair keeps its group, and the memory of its link, for each tag up to this. A program that numbers its messages
# with tags would pile groups up, so a message with any higher tag gets a group that goes when it has arrived.
_HIGHEST_KEPT_TAG = 31
_ROLL_CALL_TAG = -1  # No tag of torch's is negative.


class Messages:
    """Messages with the same sender, receiver and tag arrive in order, and no others wait for them."""

    def __init__(self, group: tutti.Communicator) -> None:
        self._group = group
        self._lock = threading.Lock()
        self._kept: dict[tuple[int, int, int], tutti.Communicator] = {}
        self._counts: Counter[tuple[int, int, int]] = Counter()  # Of the messages so far, for the higher tags.
        self._pairs: WeakSet[tutti.Communicator] = WeakSet()
        self._end: str | None = None

    def end(self, reason: str) -> None:
        """Make no more groups of two."""
        with self._lock:
            self._end = reason

    def pairs(self) -> list[tutti.Communicator]:
        """All the groups of two that exist."""
        with self._lock:
            return list(self._pairs)

    def start(self, tensor: Tensor, sender: int, receiver: int, tag: int) -> TuttiWork:
        """Start this rank's end of a message."""
        staging = Staging(reduces=False)
        memory = staging.input(tensor) if sender == self._group.rank else staging.output(tensor)
        pair = self._pair_for(sender, receiver, tag)
        return TuttiWork(Operation(pair, [pair.start().bcast(memory)], staging.copies), [tensor])

    def roll_call(self, timeout: timedelta, wait_all_ranks: bool) -> None:
        """A barrier in which rank 0 names the ranks that are late. Programs look for Gloo's words in its errors."""
        rank, nothing = self._group.rank, Tensor()
        if rank != 0:
            try:
                self.start(nothing, rank, 0, _ROLL_CALL_TAG).wait()
                self.start(nothing, 0, rank, _ROLL_CALL_TAG).wait()
            except tutti.Error as error:
                raise type(error)(
                    f"Rank {rank} successfully reached monitoredBarrier, but received errors while waiting for "
                    f"send/recv from rank 0: {error}"
                ) from None
            return
        if timeout <= timedelta():
            raise tutti.TimedOutError("Rank 0 timed out in monitoredBarrier after 0 ms")
        others = range(1, self._group.size)
        deadline = time.monotonic() + timeout.total_seconds()
        absent = []
        for other, arrival in [(other, self.start(nothing, other, 0, _ROLL_CALL_TAG)) for other in others]:
            try:
                # A time-out of zero would mean none.
                arrival.wait(timedelta(seconds=max(deadline - time.monotonic(), 1e-6)))
            except tutti.Error:
                absent.append(other)
                if not wait_all_ranks:
                    break
        if absent:
            who = f"Ranks {', '.join(map(str, absent))}" if wait_all_ranks else f"Rank {absent[0]}"
            message = f"[Rank 0]: {who} failed to pass monitoredBarrier in {timeout // timedelta(milliseconds=1)} ms"
            for other in others:
                self._pair_for(other, 0, _ROLL_CALL_TAG).abort(message)
                self._pair_for(0, other, _ROLL_CALL_TAG).abort(message)
            raise tutti.TimedOutError(message)
        for release in [self.start(nothing, 0, other, _ROLL_CALL_TAG) for other in others]:
            release.wait()

    def _pair_for(self, sender: int, receiver: int, tag: int) -> tutti.Communicator:
        route = (sender, receiver, tag)
        if pair := self._kept.get(route):
            return pair
        if sender == receiver or not (0 <= sender < self._group.size and 0 <= receiver < self._group.size):
            raise tutti.ArgumentError(f"rank {sender} can't send to rank {receiver} in a group of {self._group.size}")
        with self._lock:
            if pair := self._kept.get(route):
                return pair
            if self._end is not None:
                raise tutti.ArgumentError(self._end)
            self._counts[route] += 1
            pair = self._group.subgroup([sender, receiver], f"tag {tag}, message {self._counts[route]}")
            pair.label = f"in a message from rank {sender} to rank {receiver} (below, they are ranks 0 and 1)"
            self._pairs.add(pair)
            if tag <= _HIGHEST_KEPT_TAG:
                self._kept[route] = pair
            return pair
