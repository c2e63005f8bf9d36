#!/usr/bin/env bash
# Usage: run.sh TUTTI PROGRAM...
# Each program loads the library by release 0.1's name, is right over both transports, and is told once of its old code.
set -uo pipefail
tutti=$1
shift
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"

for program in "$@"; do
  readelf --dynamic "$program" | grep -qF '[libtutti.so.0.1]' || fail "$program does not load libtutti.so.0.1"
  for transport in shm tcp; do
    output=$(TUTTI_TRANSPORT=$transport "$tutti" run -n 3 -- "$program" 2>&1) || fail "$program over $transport: $output"
    [[ $(grep -c "right over $transport" <<<"$output") == 3 ]] || fail "$program is not right on all ranks: $output"
    [[ $(grep -c 'allreduce/pairs was compiled by another version' <<<"$output") == 1 ]] ||
      fail "$program is not told once that its code is old: $output"
  done
done
finish
