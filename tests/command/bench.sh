#!/usr/bin/env bash
# Usage: bench.sh TUTTI. Checks `tutti bench` and `tutti show`.
set -uo pipefail
tutti=$1
cases=$(dirname "$0")/../cases
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" "$@"; }
TUTTI_CACHE_DIR=$(mktemp -d)
export TUTTI_CACHE_DIR
trap 'rm -rf "$TUTTI_CACHE_DIR"' EXIT
quick=(--bytes '0,12,100K' --iterations 3)

expect 0 'ranks 3, transport shm, engine jit' bench "$cases/good/allreduce_ring.tutti" -n 3 "${quick[@]}"
expect 0 '"source": "disk cache"' bench "$cases/good/allreduce_ring.tutti" -n 3 "${quick[@]}" --json
expect 0 'transport tcp, engine interpreter' bench alltoall/bruck -n 4 --transport tcp --engine interpreter --in-place "${quick[@]}"
expect 0 'transport shm+tcp' bench allgather/by_host -n 4 --hosts 0,1,1,0 --engine interpreter "${quick[@]}"
expect 0 'bf16 maxloc, root 2' bench reduce/knomial -n 3 --type bf16 --op maxloc --root 2 --set radix=3 "${quick[@]}"
expect 0 '"wrong": 0' bench barrier/dissemination -n 8 --iterations 10 --json
expect 0 'transport none' bench scan/doubling -n 1 "${quick[@]}"
expect 0 'overlap' bench allreduce/ring -n 2 --overlap --bytes 1M --iterations 3
expect 0 'time/bare' bench allreduce/recursive_doubling -n 2 --bare --bytes 8 --iterations 3
expect 0 'ranks 3' run -n 3 -- "$tutti" bench bcast/chain --root 2 "${quick[@]}"
expect 0 'ranks 3, transport shm+tcp' bench allreduce/ring --hosts 0,0,1 --engine interpreter "${quick[@]}"
expect 0 '"count": 1,' bench allreduce/ring --bytes 1 --type f64 --iterations 3 --json
TUTTI_TRACE=$TUTTI_CACHE_DIR/trace.json expect 0 'engine interpreter' bench allreduce/ring "${quick[@]}"

# What is reported is what ran.
expect 0 'engine streaming' bench allreduce/ring --bytes 4M --iterations 1
expect 0 '# from here: transport shm, engine streaming' bench allreduce/ring --bytes 8,4M --iterations 1
expect 0 '"radix": "4"' bench allreduce/knomial -n 4 --ranks-per-host 2 --engine interpreter "${quick[@]}" --json
[[ ${output//[[:space:]]/} == *'"hosts":2,"host_of_rank":[0,0,1,1]'*'"memory":"ordinary"'* ]] || fail 'no placement in:' "$output"
TUTTI_SCHEDULE=allreduce/ring expect 0 '# allreduce/ring, f32 sum, stable memory' bench allreduce/auto --stable "${quick[@]}"

# Several entries.
plot=$TUTTI_CACHE_DIR/plot.svg
several=(auto bcast/binomial 'bcast/chain:segments=4,16' -n 3 --engine interpreter --bytes '0,12,100K' --iterations 7)
expect 0 'speedups over auto' bench "${several[@]}" --plot "$plot"
expect_lines 3 '^ +[0-9]+  auto +[0-9.]+ +[0-9.]+% +1\.00 .* 0  bcast/'
expect_lines 6 '^ +[0-9]+  bcast/chain:segments=(4|16) .* 0  shm; '
[[ $(grep -c '<polygon' "$plot") == 8 ]] || fail 'the plot does not have four curves in each of two panels'
expect 0 'name,bytes,count,iterations,batches,time_us,min_us,q1_us,q3_us,max_us,speedup,' bench "${several[@]}" --csv
expect_lines 3 '^bcast/chain:segments=16,[0-9]+,[0-9]+,7,[57],.*,bcast/chain,segments=16,shm,.*,bcast,3,1,0 0 0,'
awk -F , 'NR > 1 && !(0 < $7 && $7 <= $8 && $8 <= $6 && $6 <= $9 && $9 <= $10) { exit 1 }' <<<"$output" ||
  fail 'the quantiles are out of order:' "$output"
expect 0 '"name": "bcast/binomial"' bench "${several[@]}" --json
odd="$TUTTI_CACHE_DIR/a<b>&\",.tutti"
echo 'barrier pair(order = [0, 1]) { step { signal 1 - rank; wait 1 - rank } }' >"$odd"
expect 0 '"barrier/pair:order=[1,0]"' bench "$odd" "$odd" "$odd:order=[1,0]" --iterations 3 --csv --plot "$plot"
expect_lines 1 '^"barrier/pair \(.*/a<b>&"",.tutti\)",0,'
grep -qF 'a&#60;b&#62;&#38;",.tutti' "$plot" || fail 'a name is not escaped in the plot'
expect 0 'is not uniform, so a program' bench "$cases/../command/round_the_ring.tutti" auto -n 3 "${quick[@]}"
expect 0 'round_the_ring, bf16 sum' bench "$cases/../command/round_the_ring.tutti" -n 3 --type bf16 "${quick[@]}"
expect 2 'of different kinds' bench allreduce/ring bcast/chain
expect 2 'as in allreduce/auto' bench auto
expect 2 "did you mean \`segments\`?" bench bcast/chain:segmnts=2
expect 2 "can't set \`segments\` to \`2+\`" bench bcast/chain:segments=1,2+
expect 2 'more than 64 combinations' bench "bcast/chain:segments=$(seq -s , 65)"
expect 2 'either --json or --csv' bench bcast/chain --json --csv
expect 2 'could destroy a schedule' bench "$odd" --plot "$odd"
expect 2 'there is no folder' bench bcast/chain --plot /absent/plot.svg
expect 2 'start this with mpirun' bench mpi bcast/chain

TUTTI_TRACE=$TUTTI_CACHE_DIR/trace.json expect 1 'with TUTTI_TRACE' bench allreduce/ring --engine jit
expect 1 'error[deadlock]' bench "$cases/bad/deadlock_send_then_recv_ring.tutti" -n 2
expect 1 'needs a power of two' bench bcast/bine -n 3
expect 1 "of this machine's" bench allreduce/ring -n 2 --bytes 1T
TUTTI_VERBS_DEVICE=absent expect 1 'no such device' bench allreduce/ring -n 1 --transport verbs
TUTTI_JIT_PLUGIN=/absent.so expect 1 'the JIT is not available' bench allreduce/ring -n 2 --engine jit
TUTTI_JIT_PLUGIN=/absent.so expect 0 'engine interpreter' bench allreduce/ring -n 2 "${quick[@]}"
expect 2 'is for integers' bench allreduce/ring --op bxor
expect 2 "did you mean \`shm\`?" bench allreduce/ring --transport shn
expect 2 "did you mean \`radix\`?" bench allreduce/knomial --set radx=2
expect 2 '--root' bench bcast/chain -n 2 --root 2

# The other commands take the same words.
expect 0 'note: auto: on 4 ranks, from 8 bytes it is bcast/' cost auto bcast/chain:segments=2,8 -n 4,6 --bytes 8,1M --plot "$plot"
[[ $(grep -c '<polygon' "$plot") == 6 ]] || fail 'the plot does not have three curves in each of two panels'
expect 0 'bcast/chain' cost bcast/chain bcast/binomial -n 4 --bytes 64K --plot "$plot"
grep -qF 'at 64K bytes' "$plot" || fail 'a plot of bars does not name its size'
expect 2 "only \`tutti bench\` takes" cost mpi bcast/chain
expect 0 'bcast/chain:segments=3' check bcast/chain:segments=2,3 -n 3
expect 1 'needs at least 1 segment' check bcast/chain:segments=0 -n 3
expect 0 'segments' draw bcast/chain:segments=2 -n 3
expect 2 'would both be called' compile bcast/chain:segments=2,3 -n 3 -o "$TUTTI_CACHE_DIR/chain.cpp"

expect 0 'send output[1] to 2' show allreduce/ring --ranks 3 --rank 1 --stage schedule
expect 0 'send output[1] to 2' show allreduce/ring --hosts 0,0,1 --rank 1
expect 0 'send output[1] to 1' show bcast/chain:segments=2 --ranks 2
expect_lines 2 'send output'
expect 2 'one value' show bcast/chain:segments=2,4
expect 0 '# after' show allreduce/ring --ranks 3 --stage passes
expect 0 'receive from 0: output[0] = message + input[0]' show allreduce/ring --ranks 3 --rank 1 --stage plan
expect 0 'send output[(rank - i) % size] to next' show allreduce/ring --ranks 3 --stage cpp
expect 0 'post_send' show allreduce/ring --ranks 3 --stage llvm --transport verbs
expect 0 'left to the library, unless the call is persistent' show allreduce/ring --ranks 3 --stage llvm --transport verbs --bytes 1M
expect 0 'a long transfer, which is left to the library' show allreduce/ring --ranks 3 --stage llvm --bytes 1M
expect 0 'send' show "$cases/bad/deadlock_send_then_recv_ring.tutti" --ranks 2
expect 1 'error[deadlock]' show "$cases/bad/deadlock_send_then_recv_ring.tutti" --ranks 2 --stage plan
expect 2 '--rank' show allreduce/ring --ranks 3 --rank 3
finish
