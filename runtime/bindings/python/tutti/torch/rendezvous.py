"""How the ranks of a new group meet through torch's Store."""

import itertools
import time
from collections.abc import Callable

from torch._C._distributed_c10d import Store

import tutti

_SHORTEST_PAUSE = 0.001  # Seconds between two looks at the store.
_LONGEST_PAUSE = 0.25  # Thousands of ranks that wait for a late one must not swamp the store.
_LONGEST_COUNTED_GAP = 0.5  # A longer gap between two looks means that the process was stopped.
_MOST_RANKS_NAMED = 8


def meet(store: Store, rank: int, size: int, timeout: float, context: tutti.Context) -> tutti.Communicator:
    """Make a communicator whose waits, and whose making, last at most `timeout` seconds."""
    meeting = _Meeting(store, rank, size, timeout)
    if size > 1:
        meeting.open()
    communicator = tutti.Communicator.from_exchange(rank, size, meeting.allgather, context)
    communicator.timeout = timeout
    # The store may live in rank 0's process, which must not end while another rank still reads from it.
    communicator.barrier()
    return communicator


class _Meeting:
    """One attempt to meet.

    After a restart, the store still holds the keys of earlier attempts, of which any may have stopped at any
    point. So rank 0 numbers each attempt, and the keys carry that number. Another rank may read an old number
    before rank 0 has come. It trusts a number only if it was the first to sign in under it as this rank, and
    then sees that attempt opened, which only a living rank 0 does, once all have signed in. Attempts are
    counted for each group size, because a rank that is new to a grown group would be first under an old number.
    """

    def __init__(self, store: Store, rank: int, size: int, timeout: float) -> None:
        self._store = store
        self._rank = rank
        self._size = size
        self._timeout = timeout
        self._waited = 0.0
        self._attempts_key = f"attempts of {size} ranks"
        self._attempt = 0
        self._signed_in = False
        self._rounds = itertools.count()

    def open(self) -> None:
        """Wait for all ranks."""
        if self._rank != 0:
            self._await(self._is_admitted, lambda: "rank 0, or a rank that it waits for,")
            return
        self._attempt = self._store.add(self._attempts_key, 1)
        self._await(lambda: self._read("arrivals") == self._size - 1, self._name_absent_ranks)
        self._store.add(self._key("opened"), 1)

    def allgather(self, mine: bytes) -> list[bytes]:
        """Rank 0 collects for all, so that the store's work grows with the ranks and not with their square."""
        key = self._key(f"round {next(self._rounds)}")
        if self._rank != 0:
            self._store.set(f"{key}/{self._rank}", mine)  # type: ignore[arg-type]
            return [self._store.get(key)]
        parts = [mine, *(self._store.get(f"{key}/{rank}") for rank in range(1, self._size))]
        self._store.set(key, b"".join(parts))  # type: ignore[arg-type]
        return parts

    def _key(self, name: str) -> str:
        return f"{self._attempts_key}/{self._attempt}/{name}"

    def _read(self, counter: str) -> int:
        # Adding nothing is the one way to look without blocking that every version of torch has.
        return self._store.add(self._key(counter), 0)

    def _is_admitted(self) -> bool:
        latest = self._store.add(self._attempts_key, 0)
        if latest != self._attempt:
            self._attempt = latest
            self._signed_in = self._store.add(self._key(f"rank {self._rank}"), 1) == 1
            if self._signed_in:
                self._store.add(self._key("arrivals"), 1)
        return self._signed_in and self._read("opened") != 0

    def _name_absent_ranks(self) -> str:
        absent = (rank for rank in range(1, self._size) if self._read(f"rank {rank}") == 0)
        return "rank " + ", ".join(map(str, itertools.islice(absent, _MOST_RANKS_NAMED)))

    def _await(self, condition: Callable[[], bool], name_culprit: Callable[[], str]) -> None:
        last_look = time.monotonic()
        while not condition():
            now = time.monotonic()
            self._waited += min(now - last_look, _LONGEST_COUNTED_GAP)
            last_look = now
            if self._waited > self._timeout:
                raise tutti.TimedOutError(f"{name_culprit()} did not join the group within {self._timeout:g} s")
            time.sleep(min(max(self._waited / 8, _SHORTEST_PAUSE), _LONGEST_PAUSE))
