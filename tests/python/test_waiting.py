"""What ends a wait: an error on another rank, a time-out, another thread, Ctrl-C, or the interpreter's exit."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from ranks import PATIENCE, on_threads

import tutti

START = "import os, signal, threading, numpy as np, tutti; world = tutti.Communicator.from_launcher()"


def run_job(size, program):
    """Runs the program under `tutti run`, and returns its lines of output."""
    command = [sys.executable, "-m", "tutti", "run", "-n", str(size), "--", sys.executable, "-c", program]
    # Unbuffered, a line is written in pieces, which the ranks would interleave.
    buffered = {**os.environ, "PYTHONUNBUFFERED": ""}
    outcome = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False, env=buffered)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return sorted(outcome.stdout.splitlines())


def test_an_error_has_its_cause():
    def body(world):
        with pytest.raises(tutti.MismatchError, match="count 1.*f64") as raised:
            world.allreduce(np.ones(world.rank + 1))
        assert raised.value.cause == "mismatch"

    on_threads(2, body)
    with pytest.raises(tutti.ArgumentError, match="TUTTI_CREDITS"):
        tutti.Communicator.from_exchange(0, 1, list, tutti.Context({"TUTTI_CREDITS": "many"}))
    with pytest.raises(ZeroDivisionError):
        tutti.Communicator.from_exchange(0, 2, lambda mine: 1 / 0)
    with pytest.raises(tutti.ArgumentError, match="allgather returned"):
        tutti.Communicator.from_exchange(0, 2, lambda mine: [mine])


@pytest.mark.parametrize("ending", ["timeout", "abort", "close"])
@pytest.mark.parametrize("blocking", [True, False])
def test_a_wait_for_a_rank_that_never_comes_can_be_ended(ending, blocking):
    ended = threading.Event()

    def body(world):
        if world.rank == 1:
            assert ended.wait(PATIENCE)
            with pytest.raises(tutti.Error, match="timed out|enough|closed"):
                world.barrier()  # Rank 0 did start this one, so it may succeed.
                world.barrier()
            return
        if ending == "timeout":
            world.timeout = 0.2
        else:
            threading.Timer(0.2, world.abort if ending == "abort" else lambda _: world.close(), ["enough"]).start()
        with pytest.raises(tutti.Error, match={"timeout": "after 0.2 s", "abort": "enough", "close": "closed"}[ending]):
            world.barrier() if blocking else world.start().barrier().wait()
        ended.set()

    on_threads(2, body)


def test_a_started_call_ends_while_python_does_something_else():
    def body(world):
        values = np.ones(1 << 18)
        request = world.start().allreduce(values)
        deadline = time.monotonic() + PATIENCE
        while (values != 2).any():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        request.wait()

    on_threads(2, body)


def test_ctrl_c_ends_a_wait_and_a_handler_that_returns_does_not():
    program = """
blocking, started = world.duplicate(), world.duplicate()
signal.signal(signal.SIGINT, signal.default_int_handler)
if world.rank == 0:
    for wait in (blocking.barrier, lambda: started.start().barrier().wait()):
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            wait()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
    signals = world.subgroup([0, 1], "signals")
    signal.signal(signal.SIGALRM, lambda *_: signals.barrier())
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    world.barrier()
else:
    world.subgroup([0, 1], "signals").barrier()
    world.barrier()
    try:
        blocking.barrier()
        blocking.barrier()
    except tutti.PeerError as error:
        print("told", "interrupted by a signal" in str(error), flush=True)
"""
    assert run_job(2, START + program) == ["interrupted", "interrupted", "told True"]


def test_neither_a_forked_child_nor_an_exit_with_calls_pending_hangs():
    program = """
request = world.subgroup([0, 1], f"only on rank {world.rank}").start().allreduce(np.ones(9))
if os.fork() == 0:
    try:
        world.barrier()
    except tutti.ArgumentError as error:
        print("forked" in str(error), flush=True)
    raise SystemExit
assert os.wait()[1] == 0
world.barrier()
"""
    assert run_job(2, START + program) == ["True", "True"]


def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "python" / "pi.py"
    (line,) = run_job(2, example.read_text())
    assert line.startswith("pi is about 3.1")
