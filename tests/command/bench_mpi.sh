#!/usr/bin/env bash
# Usage: bench_mpi.sh TUTTI. Checks `tutti bench mpi` under the mpirun of Open MPI and of MPICH.
set -uo pipefail
tutti=$1
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "${mpirun[@]}" "$tutti" bench --bytes 0,24,70K --iterations 2 --engine interpreter "$@"; }
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
for launcher in mpirun.openmpi mpirun.mpich; do
  command -v "$launcher" >/dev/null || skip "there is no $launcher"
done

# A wrong handle or argument would give wrong elements, and so status 1.
check_library() {
  expect 0 "\"reason\": \"$1" mpi allreduce/ring --json
  expect 0 'MPI_Allreduce; mpi' allreduce/auto mpi --type i16 --op bxor --in-place
  for kind in barrier bcast reduce scan exscan gather allgather scatter reduce_scatter alltoall; do
    expect 0 '# MPI_' "$kind/mpi" --root 1 --type f64 --op max
  done
  for kind in gather scatter; do
    expect 0 'in place' "$kind/mpi" --root 1 --in-place
  done
}

mpirun=(mpirun.openmpi --oversubscribe -n 2)
check_library 'Open MPI'
expect 2 'MPI has no fanin' fanin/mpi
expect 2 'MPI has no sum of bf16' allreduce/mpi --type bf16
expect 1 'name its file with --mpi-library' allreduce/mpi --mpi-library /absent.so
mpirun=(mpirun.mpich -n 2)
check_library MPICH
expect 1 'does not belong to this mpirun' allreduce/mpi --mpi-library libmpi.so.40
finish
