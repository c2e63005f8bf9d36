#!/usr/bin/env bash
# Usage: commands.sh TUTTI
# What the command says of task lists, and that it runs them.
set -uo pipefail
tutti=$1
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" "$@"; }

# Two rounds of a grant, a write and two additions, and two atomics each for 8 KiB. The second lands in staging.
doubling=(allreduce/recursive_doubling --ranks 4 --type i32 --bytes 8K)
expect 0 '12 tasks, 5 counters' show "${doubling[@]}" --stage tasks
expect_lines 12 '^  #[0-9]+ +[a-z]+(\[[0-9]\])? >= [0-9]+ .* -> [a-z]+(\[[0-9]\])? +# [a-z_/.]+:[0-9]+$'
expect_lines 2 'turn\[[12]\] >= 2 +write message 0 to [12]: '
expect_lines 1 'atomic output\[4096\.\.8192\] \+= staging\[4096\.\.8192\]'
expect 0 '"tasks": 12,' cost "${doubling[@]}" --json
expect_lines 1 '"counters": 5,'
expect 0 '4104 tasks' show "${doubling[@]}" --stage tasks --atomic-bytes 4
expect 0 'tasks  counters' cost "${doubling[@]}" --atomic-bytes 4
expect_lines 1 ' 4104 +5$'
expect 0 'swap -NaN for +NaN' show allreduce/ring --stage tasks
expect 1 'no task list, since an atomic min of f32' show allreduce/ring --stage tasks --op min
expect 2 'at most 1048576 are shown' show allreduce/ring --stage tasks --bytes 1T

expect 0 '"task_list_sizes"' check allreduce/ring --ranks 3 --json
[[ $(tr -d ' \n' <<<"$output") == *'"task_list_sizes":[3]'* ]] || fail "the lists of 3 ranks are not proved:" "$output"
expect 0 'task lists too large to prove from 100 ranks on' check alltoall/direct --ranks 4,100

export TUTTI_OFFLOAD_PROVIDER=sockets
bench=(bench allreduce/ring -n 2 --bytes 8 --iterations 3)
expect 0 'transport libfabric/sockets, engine offload' "${bench[@]}" --engine offload
expect 1 "can't offload allreduce/ring" "${bench[@]}" --engine offload --op max
expect 0 'transport shm' "${bench[@]}" --engine prefer-offload --op max
finish
