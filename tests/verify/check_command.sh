#!/usr/bin/env bash
# The output and exit statuses of `tutti check`. Run in tests/cases, with the path of `tutti`.
set -uo pipefail
tutti=$1
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Runs of white space in the output count as one space.
subject() { "$tutti" check "$@" 2>&1 | tr -s ' \n' ' '; }

ring=good/allreduce_ring.tutti
tree=good/bcast_knomial.tutti
deadlock=bad/deadlock_send_then_recv_ring.tutti

expect 0 'allreduce/ring: ok ordered=no uniform=yes (verified at sizes 1..33; 33 cases)' $ring
expect 0 'ok ordered=no uneven=yes' good/reduce_scatter_circulant.tutti --ranks 1..4
expect 0 'skipped 3: needs a power of two' good/allreduce_swing.tutti --ranks 2..4
expect 0 'verified at size 4; 1 case' good/allreduce_by_host.tutti --hosts 0,1,1,0
expect 0 'verified at sizes 3,4; 2 cases' $tree --ranks 1..4 --root 2
expect 0 'bcast/knomial: ok' $ring $tree --ranks 5 --set radix=2
expect 0 'no schedules to prove' good/patterns.tutti

expect 1 "$deadlock:6:5: error[deadlock]: at 2 ranks" $deadlock
expect 1 'allreduce/ring: ok' bad/syntax_step_as_variable.tutti $ring --ranks 2
expect 1 'nothing was tried' good/allreduce_swing.tutti --ranks 3,5
expect 1 'error[limit]' $ring --ranks 2000000000

printf 'scan wrong { }\nscan right { require size == 1  copy input to output }\n' >"$work/two.tutti"
expect 1 'scan/wrong: failed scan/right: ok' "$work/two.tutti"
expect 0 'scan/right: ok' "$work/two.tutti:right"
: >"$work/empty.tutti"
expect 1 'nothing was tried' "$work/empty.tutti"

expect 2 'no parameter' $tree --set base=2
expect 2 'radix' $tree --set 'radix=2 +'
expect 2 '--ranks' $ring --ranks 0
expect 2 '--hosts' $ring --ranks 3 --hosts 0,1
expect 2 '--root' $tree --ranks 3 --root 3
expect 2 'missing.tutti' missing.tutti

expect 0 '"sizes": [ 2 ], "skipped_sizes": [], "ordered": true, "uniform": true' $ring --ranks 2 --json
expect 1 '"size": 2, "ranks": [ 0, 1 ], "cycle": [ { "rank": 0, "step": 2, "action": "send", "peer": 1,' $deadlock --json
expect 1 '"missing": [], "doubled": [], "foreign": [ { "rank": 1, "block": 0, "times": 1 } ]' \
  bad/wrong-result_exscan_includes_own_input.tutti --json
expect 1 '"code": "syntax"' bad/syntax_step_as_variable.tutti --json

finish
