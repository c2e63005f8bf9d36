"""Collective-heavy work in Debian's PETSc and mpi4py-fft, for compare-applications.

Usage: applications.py cg|pipecg|fft
Rank 0 prints the seconds of the main loop, and a result that must not depend on who runs the collectives.
"""

import sys
from collections.abc import Callable

import numpy as np
from mpi4py import MPI

REPETITIONS = 20


def solver(method: str) -> Callable[[], str]:
    """Poisson's equation on 48 x 48 points. The dot products of pipecg travel in MPI_Iallreduce."""
    from petsc4py import PETSc

    side = 48
    matrix = PETSc.Mat().createAIJ(side * side, nnz=5)
    for row in range(*matrix.getOwnershipRange()):
        matrix[row, row] = 4
        line, column = divmod(row, side)
        for y, x in (line - 1, column), (line + 1, column), (line, column - 1), (line, column + 1):
            if 0 <= y < side and 0 <= x < side:
                matrix[row, y * side + x] = -1
    matrix.assemble()
    solution, load = matrix.createVecs()
    load.set(1)
    krylov = PETSc.KSP().create()
    krylov.setOperators(matrix)
    krylov.setType(method)
    krylov.getPC().setType("jacobi")
    krylov.setTolerances(rtol=1e-8)

    def solve() -> str:
        krylov.solve(load, solution)
        return f"{krylov.getIterationNumber()} iterations, norm {solution.norm():.6e}"

    return solve


def transform() -> Callable[[], str]:
    """A transform of 32^3 points and its inverse, each of which transposes with MPI_Alltoallw."""
    from mpi4py_fft import PFFT, newDistArray

    fft = PFFT(MPI.COMM_WORLD, (32, 32, 32), dtype=complex, planner_effort="FFTW_ESTIMATE")
    field = newDistArray(fft, False)
    field[:] = np.random.default_rng(MPI.COMM_WORLD.rank).random(field.shape)

    def there_and_back() -> str:
        spectrum = fft.forward(field)
        weight = float(np.abs(spectrum).sum())
        error = float(np.abs(fft.backward(spectrum) - field).max())
        return f"weight {weight:.12e}, {'restored' if error < 1e-12 else 'NOT RESTORED'}"

    return there_and_back


def main() -> None:
    work = transform() if sys.argv[1] == "fft" else solver(sys.argv[1])
    MPI.COMM_WORLD.Barrier()
    start = MPI.Wtime()
    results = [work() for _ in range(REPETITIONS)]
    seconds = MPI.Wtime() - start
    if MPI.COMM_WORLD.rank == 0:
        print(f"{seconds:.6f} {results[-1]}")


if __name__ == "__main__":
    main()
