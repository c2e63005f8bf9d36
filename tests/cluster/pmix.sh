#!/usr/bin/env bash
# Usage: pmix.sh TEST_RANK ON|OFF. Runs jobs under the launchers of Open MPI and MPICH, also across hosts.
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

# Each host is a network namespace with a daemon, and so a PMIx server, of its own.
on_hosts=(env TUTTI_TRANSPORT='shm,tcp' "$(dirname "$0")/../../tools/dev/mpirun-on-hosts" mpirun.openmpi)
expect 0 'rank 0 on hosts 01102: tcp tcp shm tcp' "${on_hosts[@]}" 0,1,1,0,2 "$rank" links
expect_lines 1 '^rank 2 on hosts 01102: tcp shm tcp tcp$'
expect_lines 1 '^rank 4 on hosts 01102: tcp tcp tcp tcp$'
expect 0 'rank 2 of 3 by PMIx' "${on_hosts[@]}" 0,1,1 "$rank" mpi-first
expect_lines 6 '^rank [012] of 3 by PMIx$'
expect 1 "TUTTI_INTERFACE is 'ib7'" env TUTTI_INTERFACE=ib7 "${on_hosts[@]}" 0,1 "$rank"

expect 1 'timed out (TUTTI_TIMEOUT=1)' env TUTTI_TIMEOUT=1 "${mpirun[@]}" -n 1 "$rank" : -n 1 sleep 60
expect 1 "PMIx can't reach the launcher" env PMIX_NAMESPACE=gone PMIX_RANK=0 "$rank"
expect 1 'PMI_SIZE=2' mpiexec.mpich -n 2 "$rank"
finish
