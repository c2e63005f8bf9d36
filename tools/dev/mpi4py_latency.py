"""Times the package's allreduce of NumPy arrays against mpi4py's, in alternating batches, and checks the results.

    mpirun -n 2 python3 mpi4py_latency.py

Prints "bytes mpi4py_us tutti_us speedup" for each length.
"""

import time
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

import tutti

PAIRS = 21
world = tutti.Communicator.from_exchange(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size, MPI.COMM_WORLD.allgather)


def microseconds_of(allreduce: Callable[..., None], count: int, calls: int) -> float:
    values, total = np.ones(count), np.zeros(count)
    world.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        allreduce(values, total)
    elapsed = time.perf_counter() - start
    assert (total == world.size).all()
    return elapsed * 1e6 / calls


for count, calls in [(1, 5000), (512, 2000), (1 << 17, 50)]:
    sides = (MPI.COMM_WORLD.Allreduce, world.allreduce)
    times = np.array([[microseconds_of(side, count, calls) for side in sides] for _ in range(PAIRS)])
    world.allreduce(times, op="max")
    if world.rank == 0:
        mpi_time, tutti_time = np.median(times, axis=0)
        print(8 * count, f"{mpi_time:.2f} {tutti_time:.2f} {np.median(times[:, 0] / times[:, 1]):.2f}")
