#!/usr/bin/env bash
# Usage: pmix.sh TEST_RANK ON|OFF. Runs jobs under the launchers of Open MPI and MPICH.
set -uo pipefail
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { timeout 100 "$@"; }
rank=$1
[[ $2 == ON ]] || skip "Tutti was built without PMIx"
type mpirun.openmpi mpiexec.mpich >/dev/null || skip "this test needs openmpi-bin and mpich"

TMPDIR=$(mktemp -d)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR TUTTI_TIMEOUT=60
mpirun=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl 'self,vader')

for mode in alone mpi-first mpi-second; do
  expect 0 'rank 2 of 3 by PMIx' "${mpirun[@]}" -n 3 "$rank" $mode
  expect_lines 6 '^rank [012] of 3 by PMIx$'
done
expect 1 'timed out (TUTTI_TIMEOUT=1)' env TUTTI_TIMEOUT=1 "${mpirun[@]}" -n 1 "$rank" : -n 1 sleep 60
expect 1 "PMIx can't reach the launcher" env PMIX_NAMESPACE=gone PMIX_RANK=0 "$rank"
expect 1 'PMI_SIZE=2' mpiexec.mpich -n 2 "$rank"
finish
