#!/usr/bin/env bash
# Usage: commands.sh TUTTI TEST_RANK. Checks `tutti run`, `tutti info`, and how launchers are told apart.
# shellcheck disable=SC2016 # The ranks' shells expand these.
set -uo pipefail
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { timeout 100 "$@"; }
tutti=$1 rank=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
export TUTTI_TIMEOUT=60 TUTTI_CACHE_DIR=$folder/cache

await() {
  for _ in {1..3000}; do
    "$@" && return
    sleep 0.02
  done
  fail "waited in vain for: $*"
}

# shellcheck disable=SC2317 # Called through await.
has_lines() { [[ -f $2 && $(wc -l <"$2") == "$1" ]]; }
# shellcheck disable=SC2317
is_gone() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }

expect 0 'rank 4 of 5 by tutti run' "$tutti" run -n 5 -- "$rank"
expect_lines 10 'by tutti run'
expect 0 'rank 1 of 2' "$tutti" run -n 2 -- sh -c '"$0" && "$0"' "$rank"
expect_lines 8 'by tutti run'
expect 0 '[a,b]|--x|two words||' "$tutti" run -n 1 -- printf '%s|' '[a,b]' --x 'two words' ''
expect 0 '0 of 2: hello' "$tutti" run -n 2 -- sh -c 'echo "$TUTTI_RANK of $TUTTI_SIZE: $(cat)"' <<<hello
expect_lines 1 hello
expect 0 '' bash -c 'ulimit -Sn 64 && "$0" run -n 100 -- sh -c "test \$(ulimit -n) = 64"' "$tutti"
expect 3 '' bash -c 'trap "" CHLD && exec "$0" run -n 2 -- sh -c "exit 3"' "$tutti"
expect 137 'was ended by signal 9' "$tutti" run -n 4 -- "$rank" die
expect_lines 3 '^error: rank 3 \(pid .* died'
expect 1 'rank 1 ended during set-up' "$tutti" run -n 3 -- sh -c '[ "$TUTTI_RANK" = 1 ] || exec "$0"' "$rank"
expect 7 'ending the ranks that still run' \
  "$tutti" run -n 2 -- sh -c '[ "$TUTTI_RANK" = 1 ] && exit 7; trap "" TERM; sleep 600'
expect 1 'was closed by a program in between' \
  "$tutti" run -n 1 -- bash -c 'eval "exec ${TUTTI_JOB_SOCKET%:*}</dev/null"; exec "$0"' "$rank"
expect 127 "can't run" "$tutti" run -n 3 -- "$folder/missing"
expect 126 "can't run" "$tutti" run -n 1 -- "$folder"
expect 2 '-n' "$tutti" run -n 0 -- true
expect 2 'how many ranks' "$tutti" run -- true
expect 2 'COMMAND' "$tutti" run -n 2

# Each rank has a child of its own, which must not outlive the job either.
for ending in TERM:42 USR1:138 KILL:137; do
  pids=$folder/${ending%:*}
  "$tutti" run -n 2 -- sh -c 'trap "exit 42" TERM; sleep 600 & echo "$$ $!" >>"$0"; wait' "$pids" &
  job=$!
  await has_lines 2 "$pids"
  kill -s "${ending%:*}" $job
  wait $job
  [[ $? == "${ending#*:}" ]] || fail "the status after $ending"
  while read -r shell child; do
    await is_gone "$shell"
    await is_gone "$child"
  done <"$pids"
done

expect 0 'rank 0 of 1 by none' "$rank"
expect 0 'group of one' env TUTTI_LOG=info "$rank"
expect 0 'rank 0 of 1 by none' env SLURM_NTASKS=4 SLURM_PROCID=0 "$rank"
expect 0 'rank 0 of 1 by environment' env RANK=0 WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=4 "$rank"
expect 1 'srun --mpi=pmix' env SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1 "$rank"
expect 1 'SLURM_NTASKS=4' env SLURM_NTASKS=4 SLURM_STEP_ID=0 "$rank"
expect 1 'PMI_SIZE=2' env PMI_SIZE=2 PMI_RANK=0 "$rank"
expect 1 'RANK is not set' env WORLD_SIZE=2 "$rank"
expect 1 "RANK is '2'" env WORLD_SIZE=2 RANK=2 "$rank"
expect 1 "WORLD_SIZE is 'two'" env WORLD_SIZE=two RANK=0 "$rank"
expect 1 'MASTER_ADDR is not' env WORLD_SIZE=2 RANK=0 "$rank"
expect 1 'MASTER_PORT is not set' env WORLD_SIZE=2 RANK=0 MASTER_ADDR=127.0.0.1 "$rank"
expect 1 'no WORLD_SIZE' env RANK=1 MASTER_ADDR=127.0.0.1 "$rank"

expect 0 'TUTTI_TIMEOUT=60  (default: 1800)' "$tutti" info
expect_lines 7 '^(Version|Built parts|JIT|CPU kernels|Launcher|Locked memory|process_vm_readv) '
expect 0 '"launcher": "tutti run"' "$tutti" run -n 1 -- "$tutti" info --json
expect 0 'did you mean `TUTTI_TIMEOUT`?' env TUTTI_TIMEOTU=5 "$tutti" info
expect 0 "- TUTTI_CREDITS is 'many'" env TUTTI_CREDITS=many "$tutti" info
expect 0 "- TUTTI_INTERFACE is 'nowhere0'" env TUTTI_INTERFACE=nowhere0 "$tutti" info
expect 0 "- can't read the rules file" env TUTTI_RULES=absent.toml "$tutti" info
expect 0 '- TUTTI_SCHEDULE: ' env TUTTI_SCHEDULE=absent.tutti "$tutti" info
expect 0 'srun --mpi=pmix' env PMI_SIZE=2 "$tutti" info
expect 0 'ulimit -n' bash -c 'ulimit -n 100 && "$0" info' "$tutti"
expect 0 '(hidden)' env TUTTI_SECRET=swordfish TUTTI_HOST=$'"\xff' "$tutti" info --json
expect_lines 0 swordfish

# The manual names no setting that is not there.
while read -r name; do
  expect_lines 1 "\"name\": \"$name\""
done < <(grep -oE 'TUTTI_[A-Z_]*[A-Z]\b' "$(dirname "$0")/../../docs/cluster.md" | sort -u)
finish
