#!/usr/bin/env bash
# Runs the examples, and other programs that link the shared library: programs.sh BUILD_FOLDER HAS_JIT
set -u
build=$1
has_jit=$2
tutti=$build/bin/tutti
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" "$@"; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TUTTI_CACHE_DIR=$work/cache TUTTI_TIMEOUT=120
examples=$build/examples
star=$(dirname "$0")/../../examples/star.tutti

# expect_times COUNT TEXT ARGUMENT...: the command succeeds, and that many lines of its output have the text.
expect_times() {
  expect 0 "${@:2}"
  expect_lines "$1" "$2"
}

for program in allreduce allreduce_c; do
  expect_times 4 "4 ranks, whose numbers add up to 6" run -n 4 -- "$examples/$program"
  TUTTI_RULES=$work/lost.toml expect 1 "can't read the rules file" run -n 2 -- "$examples/$program"
done
expect_times 3 "all is well" run -n 3 -- "$build/test-bin/api_c_calls"
expect 1 "the center must be a rank" run -n 2 -- "$examples/jit" "$star" center=2
expect 1 "did you mean" run -n 1 -- "$examples/jit" allreduce/rng
for transport in shm tcp; do
  TUTTI_TRANSPORT=$transport expect_times 4 "the last sum is 4" run -n 4 -- "$build/test-bin/api_lifetimes"
done

TUTTI_SCHEDUEL=x expect 0 "did you mean \`TUTTI_SCHEDULE\`" run -n 1 -- "$examples/allreduce"
TUTTI_LOG=info TUTTI_SCHEDULE=$star expect_times 2 \
  "named by TUTTI_SCHEDULE; verified at size 2; engine interpreter; transports shm; parameters center=0" \
  run -n 2 -- "$examples/allreduce"
TUTTI_JIT_PLUGIN=$work/lost.so expect_times 1 "calls run on the interpreter" run -n 3 -- "$build/test-bin/api_c_calls"

foreign=$(nm -DC --defined-only "$build/lib/libtutti.so" | cut -d' ' -f3- |
  grep -vE '^(tutti_|tutti::(detail::)?[A-Za-z_]+(::[^:(]+)?(\[abi:cxx11\])?\(|.* for tutti::Error$)')
[[ -z $foreign ]] || fail "the library exports more than its API:" "$foreign"

if ((!has_jit)); then
  echo "SKIPPED: this build has no JIT"
  finish
fi

expect 0 "verified at size 3, ran on the jit over shm and gave 6" run -n 3 -- "$examples/jit" "$star" center=1
jit=(run -n 2 -- "$examples/jit" allreduce/knomial radix=2)
expect 0 "ran on the jit" "${jit[@]}"
TUTTI_LOG=info expect_times 2 "from the disk cache" "${jit[@]}"
truncate -s 300 "$TUTTI_CACHE_DIR"/*
TUTTI_LOG=info expect 0 "just compiled" "${jit[@]}"
TUTTI_TRACE=$work/trace.json expect 0 "ran on the interpreter" "${jit[@]}"
TUTTI_CACHE_DIR=$star/cache expect 0 "ran on the jit" "${jit[@]}"

# The program leaves the folder that the library's path starts from, and still finds the JIT beside it.
LD_LIBRARY_PATH=$(realpath --relative-to=. "$build/lib") TUTTI_ENGINE=jit \
  expect 0 "the last sum is 4" run -n 4 -- "$build/test-bin/api_lifetimes"

for how in main thread fork signal; do
  for delay in 0 15 60; do
    TUTTI_ENGINE=jit TUTTI_CACHE_BYTES=0 expect 0 "" run -n 1 -- "$build/test-bin/api_sudden_exit" "$how" "$delay"
  done
done
finish
