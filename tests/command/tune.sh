#!/usr/bin/env bash
# Usage: tune.sh TUTTI PROGRAM. Checks `tutti tune`, and that PROGRAM, which makes an allreduce, follows its rules.
set -uo pipefail
tutti=$1 program=$2
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" "$@"; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")/../cases/good/"{allreduce_swing,allreduce_by_host,patterns}.tutti "$work"
cp "$(dirname "$0")/round_the_ring.tutti" "$work"
cd "$work" || exit 1
export TUTTI_CACHE_DIR=$work/cache
quick=(-o 'my rules.toml' --bytes '8,64K' --rounds 2 --engine interpreter)

# holds COUNT TEXT: so many lines of the rules file are TEXT.
holds() {
  [[ $(grep -cxF "$2" 'my rules.toml') == "$1" ]] || fail "expected $1 lines '$2' in:" "$(cat 'my rules.toml')"
}

expect 0 'allreduce/swing' tune -n 4 --kinds allreduce --verbose "${quick[@]}" allreduce_swing.tutti
expect 0 'radix=3' tune -n 5 --kinds barrier --try radix=3 --verbose "${quick[@]}"
expect 0 'wrote my rules.toml' run -n 5 -- "$tutti" tune --kinds barrier "${quick[@]}"
holds 1 'kind = "barrier"'
holds 1 'min_size = 5'
TUTTI_RULES='my rules.toml' TUTTI_LOG=info expect 0 'my rules.toml:' run -n 4 -- "$program"

# An interrupted run, like a failed one, leaves the old file whole.
cp 'my rules.toml' before
mkfifo progress
"$tutti" tune -n 3 -o 'my rules.toml' --rounds 300 --engine interpreter >progress &
tuning=$!
{ read -r _ && kill "$tuning" && cat >/dev/null; } <progress
wait "$tuning"
[[ $? == 143 ]] || { echo 'tune was not ended by its signal' && exit 1; }
printf 'allreduce wrong { copy input to output }' >wrong.tutti
expect 1 'error[wrong-result]' tune -n 2 --kinds allreduce "${quick[@]}" wrong.tutti
cmp before 'my rules.toml' || exit 1

echo 'not rules' >notes.txt
expect 1 'notes.txt:1' tune -o notes.txt
expect 2 'there is no folder' tune -o absent/rules.toml
expect 2 "did you mean \`allreduce\`?" tune --kinds alreduce
expect 2 "did you mean \`radix\`?" tune --try radx=2
expect 2 "--try: there is no parameter \`segments\` (only radix)" tune --kinds scan --try segments=3
expect 2 '(only radix, segments and lanes)' tune --kinds bcast --try base=3
expect 2 'defines no schedule of the kinds' tune --kinds scan allreduce_swing.tutti

# What the user asked for is never left out in silence.
expect 0 'passing over allreduce/swing: ' tune -n 3 --kinds allreduce "${quick[@]}" allreduce_swing.tutti
printf 'fanin same { if rank == root { wait 1 - root } else { signal root } }' >same.tutti
expect 0 'passing over fanin/same: on this group it does the same as fanin/' tune -n 2 --kinds fanin "${quick[@]}" same.tutti

# A schedule that is not uniform can be timed, and floating-point calls then still find one of the new rules.
expect 0 'allreduce/round_the_ring' tune -n 3 --kinds allreduce --verbose "${quick[@]}" round_the_ring.tutti
expect_lines "$(grep -c '^allreduce .* allreduce/round_the_ring' <<<"$output")" '^# allreduce/round_the_ring is not uniform'
TUTTI_RULES='my rules.toml' TUTTI_LOG=info expect 0 'sum, source' run -n 3 -- "$program"
expect_lines 3 ': the rule at my rules.toml:'
expect 0 'radix=3' tune -n 5 --kinds barrier --verbose "${quick[@]}" barrier/dissemination:radix=3

# From the model: a slow network wants the least bytes even for a short row, and the rules are for that machine alone.
model=(tune --model --kinds allreduce --bytes '8,1K' -o planned.toml)
expect 0 'wrote planned.toml' "${model[@]}" --machine 4x2 --between G=100
expect_lines 1 '^allreduce +1024 .* (1\.[5-9]|[2-9]\.)[0-9]* over allreduce/by_host '
grep -qx 'max_hosts = 4' planned.toml || fail 'the rules do not name the hosts'
expect 0 'wrote planned.toml' "${model[@]}" -n 2 --try lanes=1,2,4,8,16
TUTTI_RULES=planned.toml TUTTI_LOG=info expect 0 'planned.toml:' run -n 2 -- "$program"

# Where messages are dear, this wins on 7 ranks: each sends only 3. It is not uniform, so it gets only the integers.
cat >census.tutti <<'TUTTI'
allreduce census {
  scratch before[1]  # The sum of the 1, 3 and then 6 ranks before this one.
  step { send input to (rank + 1) % 7; recv before from (rank - 1) % 7 }
  copy input to output
  reduce before into output
  step { send output to (rank + 2) % 7; reduce before from (rank - 2) % 7 }
  step { send before to (rank + 3) % 7; reduce before from (rank - 3) % 7 }
  copy input to output
  reduce before into output
}
TUTTI
expect 0 '# allreduce/census is not uniform, so floating-point calls get allreduce/' "${model[@]}" -n 7 --inside o=10000 census.tutti
TUTTI_RULES=planned.toml TUTTI_LOG=info expect 0 'passed over allreduce/census, from the rule at planned.toml:' run -n 7 -- "$program"
expect_lines 7 'f64, sum, source [0-9a-f]*: the rule at planned.toml:'
TUTTI_RULES=planned.toml expect 0 '# allreduce/census, i32' bench allreduce/auto -n 7 --type i32 --bytes 8 --iterations 1 --engine interpreter
expect 1 'error[wrong-result]' "${model[@]}" wrong.tutti
expect 0 'passing over allreduce/swing: ' "${model[@]}" -n 3 allreduce_swing.tutti
expect 2 'need --model' tune --nics 2
finish
