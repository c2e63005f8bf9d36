#!/usr/bin/env bash
# Usage: boot.sh BUILD_FOLDER. Runs guest.sh on Soft-RoCE, in one boot.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# LLVM is slow under emulation, so the guest gets a cache that this CPU has filled.
export TUTTI_CACHE_DIR=$work/cache TUTTI_JIT_CPU=generic
"$build/test-bin/test_soft_roce" --test-suite=warm-up
tar -cf cache.tar cache
"$here/../../tools/with-soft-roce" --unprivileged --loss 2 --timeout 900 "$here/guest.sh" "$build"
