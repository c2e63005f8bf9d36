#!/usr/bin/env bash
# The output and exit statuses of `tutti check`, and the placements of `tutti compile`.
# Run in tests/cases, with the path of `tutti`.
set -uo pipefail
tutti=$1
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Runs of white space in the output count as one space.
subcommand=(check)
subject() { "$tutti" "${subcommand[@]}" "$@" 2>&1 | tr -s ' \n' ' '; }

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

# It gathers from no more hosts than a host has ranks, unless that is 2.
cat >"$work/gap.tutti" <<'SCHEDULE'
allgather gap {
  let m = len(hosts[0])
  require m >= 2 and len([h for h in hosts if len(h) != m]) == 0, "needs equal hosts"
  let near = if m == 2 then 0..size else join(hosts[0..min(m, len(hosts))])
  step { for p in 0..size { if rank in near { send input to p }  if p in near { recv output[p] from p } } }
}
barrier sevens { require len(hosts[0]) == 7 and len(hosts) > 1, "needs hosts of 7"  step { for p in 0..size { signal p  wait p } } }
barrier flat { assert sockets() == hosts  step { for p in 0..size { signal p  wait p } } }
SCHEDULE
expect 1 'error[wrong-result]: at 12 ranks (hosts 0,0,0,1,1,1,2,2,2,3,3,3)' "$work/gap.tutti:gap"
expect 0 'placements: one host, round-robin, hosts of 2..4; refused: unequal hosts' "$work/gap.tutti:gap" --ranks 6,8
expect 1 'refuses each placement tried (one host, ' "$work/gap.tutti:sevens" --ranks 8..10
expect 0 'sizes 8..10; 3 cases; placements: hosts of 7)' "$work/gap.tutti:sevens" --ranks 8..10 --ranks-per-host 7
expect 1 'at 2 ranks (hosts 0.0..0,0.1..0)' "$work/gap.tutti:flat"
expect 1 'at 2 ranks (hosts 0.0..0,0.1..0)' "$work/gap.tutti:flat" --hosts 0.0..0,0.1..0
expect 1 '"hosts": [ 0, 0, 1, 1 ], "sockets": [ 0, 1, 2, 3 ]' "$work/gap.tutti:flat" --machine 2x2x1 --json
expect 0 'size 6; 1 case; placements: hosts of 3)' "$work/gap.tutti:flat" --machine 2x3
expect 0 'size 24; 1 case; placements: switches of 12, hosts of 4, caches of 2)' "$work/gap.tutti:flat" \
  --machine switch:2,host:3,cache:2,rank:2
for machine in 4 4x 0x2 1x2x3x4 rank:2,host:2 host:2,host:2 hosts:2 host: 65536x65536; do
  expect 2 '--machine' $ring --machine $machine
done
expect 2 'room for 6 ranks' $ring --machine 2x3 --ranks 7
expect 2 'give either' $ring --machine 2x3 --ranks-per-host 3
expect 2 '--ranks-per-host' $ring --ranks-per-host 0
expect 2 '--hosts' $ring --hosts 0.1.2.3.4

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

subcommand=(compile -o "$work/out.cpp")
expect 1 'hosts of 1..5) at 8..10 ranks: needs hosts of 7; name one' "$work/gap.tutti:sevens" --ranks 8..10
expect 0 'compiled for the placements round-robin, hosts of 7, but not for one host' "$work/gap.tutti:sevens" --ranks 14
expect 0 '' "$work/gap.tutti:sevens" --ranks 8..10 --ranks-per-host 7

finish
