#!/usr/bin/env bash
# Usage: guest.sh BUILD_FOLDER. All that runs on Soft-RoCE; a further test is one more line near the end.
set -uo pipefail

build=$1
tutti=$build/bin/tutti
failed=0

# expect STATUS PATTERN COMMAND...
expect() {
  local status=$1 pattern=$2 output
  shift 2
  output=$("$@" 2>&1)
  if [[ $? != "$status" || ! $output =~ $pattern ]]; then
    echo "FAILED: expected status $status and /$pattern/"
    failed=1
  fi
  printf '[%s s] %s\n%s\n' "$SECONDS" "$*" "$output"
}

# The JIT trusts only a cache that its user owns.
tar -xf cache.tar --no-same-owner -C /dev/shm
export TUTTI_CACHE_DIR=/dev/shm/cache TUTTI_VERBS_RNR_RETRY=0

expect 0 '^65534$' id -u
expect 0 'rxe0.*RoCE v2, IPv4' "$tutti" info
expect 0 'verbs.*jit|jit.*verbs' "$tutti" bench allreduce/ring -n 2 --transport verbs --bytes 8..64 --iterations 5
expect 1 'limit on locked memory is 32 KiB.*needs at least [0-9]+ KiB.*ulimit -l' \
  prlimit --memlock=32768 "$tutti" bench allreduce/ring -n 2 --transport verbs --engine interpreter --bytes 1M
"$build/test-bin/test_soft_roce" --test-suite-exclude=warm-up --duration --no-colors || failed=1
exit "$failed"
