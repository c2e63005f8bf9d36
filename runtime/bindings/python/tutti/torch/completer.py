"""Threads that wait for operations on behalf of a program that may never do so, as when it holds only a future."""

import atexit
import contextlib
import os
import threading
from queue import Empty, SimpleQueue

import torch

from tutti import _core
from tutti.torch.operation import Operation

_IDLE_SECONDS = 10  # After which a thread ends. It is longer than most training steps.
_SECONDS_TO_JOIN = 5  # A callback may be stuck, and must not keep the process from ending.


class _Completer(threading.Thread):
    """Waits for the operations of one communicator, in order, and so runs the callbacks of their futures."""

    def __init__(self, queue: int) -> None:
        super().__init__(name="tutti-futures", daemon=True)
        self.operations: SimpleQueue[Operation | None] = SimpleQueue()
        self._queue = queue
        self._cpus = os.sched_getaffinity(0)
        ranks_here = os.environ.get("LOCAL_WORLD_SIZE", "")
        self._has_spare_cpu = not ranks_here.isdecimal() or int(ranks_here) * torch.get_num_threads() < len(self._cpus)

    def take(self, operation: Operation) -> None:
        """With no CPU to spare, it wakes on the caller's. The system would as soon put it on a peer's, where the
        two ends of a transfer would then take turns."""
        if not self._has_spare_cpu:
            self._run_on({_core.current_cpu()})
        self.operations.put(operation)

    def _run_on(self, cpus: set[int]) -> None:
        # It is only a matter of speed, and the process may have lost some of its CPUs.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(self.native_id or 0, cpus)

    def run(self) -> None:
        while (operation := self._next()) is not None:
            if not self._has_spare_cpu:
                self._run_on(self._cpus)  # Threads that a callback starts inherit them.
            operation.wait()

    def _next(self) -> Operation | None:
        try:
            return self.operations.get(timeout=_IDLE_SECONDS)
        except Empty:
            with _lock:
                if self.operations.empty():
                    del _completers[self._queue]
                    return None
            return self.operations.get()


# The garbage collector may call `complete_in_background` on a thread that holds this.
_lock = threading.RLock()
_completers: dict[int, _Completer] = {}


def complete_in_background(operation: Operation) -> None:
    """See to it that the operation is finished even if nobody waits for it."""
    with _lock:
        completer = _completers.get(operation.queue)
        if completer is None:
            completer = _completers[operation.queue] = _Completer(operation.queue)
            completer.start()
        completer.take(operation)


def is_in_background() -> bool:
    """Whether this is one of those threads."""
    return isinstance(threading.current_thread(), _Completer)


def _stop() -> None:
    """No thread may be inside torch when the interpreter ends."""
    _core.drain_all()
    for completer in list(_completers.values()):
        completer.operations.put(None)
        completer.join(_SECONDS_TO_JOIN)


def _forget_parents_threads() -> None:
    global _lock
    _lock = threading.RLock()
    _completers.clear()


atexit.register(_stop)
os.register_at_fork(after_in_child=_forget_parents_threads)
