"""torch's `Work`, which its operations return."""

from __future__ import annotations

import time
from collections import deque
from datetime import timedelta
from typing import ClassVar

from torch import Tensor
from torch._C._distributed_c10d import Work
from torch.futures import Future

import tutti
from tutti.torch.completer import complete_in_background, is_in_background
from tutti.torch.operation import Operation

# A wait with a time-out of its own must leave the operation running, so it polls. It pauses for a small share of
# the time that it has waited, within these seconds.
_SHORTEST_PAUSE = 50e-6
_LONGEST_PAUSE = 5e-3
_AGE_PER_PAUSE = 16


class TuttiWork(Work):
    """What an asynchronous operation returns."""

    # C++ may hold a Work that Python has dropped, as DDP does. It would then find none of these methods, and wait
    # for ever. So the latest are brought back to life. C++ asks for a result at once if at all, so few keep it.
    _dropped: ClassVar[deque[TuttiWork]] = deque(maxlen=1024)
    _dropped_with_result: ClassVar[deque[TuttiWork]] = deque()
    _MOST_DROPPED_RESULTS = 4

    def __init__(self, operation: Operation, result: list[Tensor]) -> None:
        super().__init__()
        self._operation = operation
        self._result = result
        self._claimed = False

    def __del__(self) -> None:
        self._dropped.append(self)
        if self._claimed:
            self._result = []
            return
        self._dropped_with_result.append(self)
        if len(self._dropped_with_result) > self._MOST_DROPPED_RESULTS:
            oldest = self._dropped_with_result.popleft()
            oldest._result = []
            if not oldest._operation.done:
                complete_in_background(oldest._operation)

    def wait(self, timeout: timedelta = timedelta()) -> bool:
        """Wait for the operation. A time-out that is given here raises, and leaves the operation running."""
        operation = self._operation
        if timeout:
            began = time.monotonic()
            while not operation.poll():
                age = time.monotonic() - began
                if age > timeout.total_seconds():
                    raise tutti.TimedOutError(f"a wait timed out after {timeout.total_seconds():g} s")
                time.sleep(min(max(age / _AGE_PER_PAUSE, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        else:
            operation.wait()
        self._claimed = True
        if operation.error is not None:
            raise operation.error
        return True

    def get_future(self) -> Future[list[Tensor]]:
        """A future of the output tensors, which completes with nobody waiting."""
        operation, result = self._operation, self._result
        self._claimed = True
        if is_in_background():
            # A callback that went on to wait for this future would block the thread that has to complete it.
            operation.wait()
        elif not operation.done:
            complete_in_background(operation)

        # Only a callback's exception makes a future fail in the eyes of C++.
        def outcome(_: Future[None]) -> list[Tensor]:
            if operation.error is not None:
                raise operation.error
            return result

        return operation.trigger().then(outcome)

    def is_completed(self) -> bool:
        return self._operation.poll()

    def is_success(self) -> bool:
        return self._operation.poll() and self._operation.error is None

    def exception(self) -> Exception | None:
        return self._operation.error

    def result(self) -> list[Tensor]:
        return self._result


class _Finished(Work):
    def wait(self, timeout: timedelta = timedelta()) -> bool:
        return True

    def get_future(self) -> Future[list[Tensor]]:
        future: Future[list[Tensor]] = Future()
        future.set_result([])
        return future

    def is_completed(self) -> bool:
        return True


# What every synchronous operation returns.
FINISHED = _Finished()
