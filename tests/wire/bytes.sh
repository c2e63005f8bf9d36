#!/usr/bin/env bash
# Usage: bytes.sh MPI_WIRE PRELOAD
# Counts what long calls put through the interfaces of hosts that are network namespaces, with default settings.
set -uo pipefail
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
wire=$1 preload=$2
tools=$(dirname "$0")/../../tools/dev
type mpirun.openmpi >/dev/null || skip "this test needs openmpi-bin"
"$tools/with-hosts" 2 true || skip "this test needs iproute2, and root or user namespaces"

# subject HOSTS ROOT
subject() {
  timeout 90 "$tools/mpirun-on-hosts" mpirun.openmpi "$1" \
    env LD_PRELOAD="$preload" TUTTI_STATS=1 "$wire" $((4 << 20)) "$2"
}

# Blocks, round-robin, and hosts of 1 to 5 ranks in no order.
for case in '0,0,0,1,1,1 4' '0,1,2,3,0,1,2,3 7' '0,1,0,2,0,3,0,4,0,2 6'; do
  read -r hosts root <<<"$case"
  expect 0 'passed through 0' "$hosts" "$root"
  # From 1.00 to 1.09 times the least, of which the packets' headers take up to 0.02.
  expect_lines 6 '^[a-z_]+ 1\.0[0-9] [0-9]+$'
done
finish
