"""Runs a function on several ranks, which are threads or forked processes."""

import multiprocessing
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import tutti

# A test that takes this many seconds has hung.
PATIENCE = 240


def on_threads(size, body, settings=None):
    """Call body(communicator) on each rank, and return the results."""
    barrier, parts = threading.Barrier(size), [b""] * size

    def run(rank):
        def allgather(mine):
            parts[rank] = mine
            barrier.wait()
            everyones = list(parts)
            barrier.wait()
            return everyones

        context = tutti.Context({"TUTTI_ENGINE": "interpreter", "TUTTI_TIMEOUT": str(PATIENCE), **(settings or {})})
        world = tutti.Communicator.from_exchange(rank, size, allgather, context)
        try:
            return body(world)
        except BaseException:
            world.abort(traceback.format_exc())
            raise

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


def on_processes(size, body, exit_codes=None):
    """Call body(rank) in a process for each rank. Forking spares each the seconds that importing torch takes."""
    processes = [multiprocessing.get_context("fork").Process(target=body, args=(rank,)) for rank in range(size)]
    for process in processes:
        process.start()
    try:
        for process in processes:
            process.join(PATIENCE)
        assert [process.exitcode for process in processes] == (exit_codes or [0] * size)
    finally:
        for process in processes:
            process.kill()
