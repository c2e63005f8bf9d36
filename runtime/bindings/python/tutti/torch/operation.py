"""An operation that is under way."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from torch import Tensor
from torch.futures import Future

import tutti
from tutti.torch.staging import copy_back


class Operation:
    """Started calls on one communicator, and what remains to be done when they end. Any thread may use it."""

    def __init__(
        self,
        communicator: tutti.Communicator,
        requests: Sequence[tutti.Request],
        copies: Sequence[tuple[Tensor, Tensor]],
        earlier: Operation | None = None,
    ) -> None:
        """`earlier` is the group's last operation with copies to make. Those are made before this one is done."""
        self.done = False
        self.error: Exception | None = None
        self.queue = id(communicator)  # Operations with the same one end in the order in which they began.
        self._communicator: tutti.Communicator | None = communicator  # Aborts and time-outs must still find it.
        self._earlier = earlier
        self._requests = requests
        self._copies = copies
        self._lock = threading.Lock()
        self._triggers: list[Future[None]] = []

    def wait(self) -> None:
        """Wait for the end, good or bad."""
        try:
            for request in self._requests:
                request.wait()
        except tutti.Error as error:
            self._finish(error)
        else:
            self._finish(None)

    def poll(self) -> bool:
        """Say whether it has ended, without waiting."""
        try:
            if all(request.test() for request in self._requests):
                self._finish(None)
        except tutti.Error as error:
            self._finish(error)
        return self.done

    def trigger(self) -> Future[None]:
        """A future that is set at the end, good or bad."""
        future: Future[None] = Future()
        with self._lock:
            if not self.done:
                self._triggers.append(future)
                return future
        future.set_result(None)
        return future

    def _finish(self, error: Exception | None) -> None:
        unfinished = []
        earlier = self._earlier
        while earlier is not None and not earlier.done:
            unfinished.append(earlier)
            earlier = earlier._earlier
        for earlier in reversed(unfinished):
            earlier.poll()

        with self._lock:
            if self.done:
                return
            self.error = error
            if error is None and self._copies:
                try:
                    copy_back(self._copies)
                except RuntimeError as failure:
                    self.error = failure
            self._requests = self._copies = ()
            self._earlier = self._communicator = None
            self.done = True
        # Outside the lock, since this runs the application's callbacks.
        while self._triggers:
            self._triggers.pop(0).set_result(None)
