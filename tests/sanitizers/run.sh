#!/usr/bin/env bash
# Usage: run.sh PROGRAM [DOCTEST-ARGUMENT...]. Runs its tests; a sanitizer's first report fails them.
set -euo pipefail
export TSAN_OPTIONS="halt_on_error=1 ${TSAN_OPTIONS:-}" UBSAN_OPTIONS="print_stacktrace=1 ${UBSAN_OPTIONS:-}"

# GCC 12's sanitizers can't cope with the address randomization of newer kernels.
fixed_addresses=(setarch "$(uname -m)" --addr-no-randomize)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()
exec "${fixed_addresses[@]}" "$@"
