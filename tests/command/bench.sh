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

expect 0 'send output[1] to 2' show allreduce/ring --ranks 3 --rank 1 --stage schedule
expect 0 'send output[1] to 2' show allreduce/ring --hosts 0,0,1 --rank 1
expect 0 '# after' show allreduce/ring --ranks 3 --stage passes
expect 0 'receive from 0: output[0] = message + input[0]' show allreduce/ring --ranks 3 --rank 1 --stage plan
expect 0 'send output[(rank - i) % size] to next' show allreduce/ring --ranks 3 --stage cpp
expect 0 'post_send' show allreduce/ring --ranks 3 --stage llvm --transport verbs
expect 0 'send' show "$cases/bad/deadlock_send_then_recv_ring.tutti" --ranks 2
expect 1 'error[deadlock]' show "$cases/bad/deadlock_send_then_recv_ring.tutti" --ranks 2 --stage plan
expect 2 '--rank' show allreduce/ring --ranks 3 --rank 3
finish
