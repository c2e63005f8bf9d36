#!/usr/bin/env bash
# Usage: compile_command.sh TUTTI SOURCE-FOLDER COMPILER...
# What `tutti compile` writes, and what it refuses to.
set -uo pipefail
tutti=$1 root=$2
shift 2
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" compile "$@"; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
mkdir out

# refuses STATUS TEXT ARGUMENT...: and leaves the output folder as it was.
refuses() {
  expect "$@"
  diff -r out before || fail "compile ${*:3} changed the output folder"
}

# Files whose names and text would all mean something to a C++ compiler.
write_awkward_files() {
  mkdir -p "$1/parts"
  cat >"$1/$awkward" <<'TUTTI'
use "parts/pass on.tutti"
bcast class(int = 1) {
  require int > 0, "a \ */ %s {} ??/"
  if rank == root { for peer in 0..size { if peer != root { pass(output, peer) } } }
  else { recv output from root }  # ends in a backslash \
}
barrier template {
  step { for peer in 0..size { if peer != rank { signal peer  # ends in a trigraph ??/
    wait peer  # */ )" "quoted" /* ???= \u0000
  } } }
}
TUTTI
  printf 'pattern pass(data, peer) { send data to peer }  # \xc3\xa9 \xe2\x80\xae \x01 \\ \r\n' >"$1/parts/pass on.tutti"
}

elsewhere="other/#2 \$place"
awkward=$'a "b" ??= \xff\n#error $x\\'
write_awkward_files one
write_awkward_files "$elsewhere"
expect 0 '' "one/$awkward" allreduce/by_host --ranks 1..5 --set 'int=1 + 1' -o out/out.cpp
expect 0 '' "$work/$elsewhere/$awkward" allreduce/by_host -n 1..5 --set 'int=1 + 1' -o "$work/again.cc"
if ! { cmp out/out.cpp again.cc && cmp out/out.hpp again.hpp; }; then
  fail "the output depends on where files lie"
fi
grep -qF 'pass on.tutti:1: pattern pass(data, peer) { send data to peer }' out/out.cpp || fail "no comment quotes the schedule"
LC_ALL=C grep -q '[^ -~]' out/out.cpp && fail "the output is not plain ASCII"

flags=(-Wall -Wextra -Wpedantic -Wshadow -Werror -trigraphs -I"$root/runtime/include")
printf '#include "out/out.hpp"\nconst void* handle = &tutti_compiled_bcast_class;\n' >use.c
for compiler in "$@"; do
  "$compiler" -std=c++20 -O2 "${flags[@]}" -c out/out.cpp -o out.o || fail "$compiler refuses the source"
  "$compiler" -x c -std=c11 "${flags[@]}" -fsyntax-only use.c || fail "$compiler refuses the header as C"
done

cp "$elsewhere/$awkward" "$elsewhere/plain.tutti"
expect 0 '' "$elsewhere/plain.tutti:class" -n 2 -o one/out.cpp --depfile one/out.d --prefix my_
grep -qF "other/\\#2\\ \$\$place/parts/pass\\ on.tutti" one/out.d || fail "the depfile lacks the used file: $(cat one/out.d)"
if ! { grep -q 'my_bcast_class()' one/out.hpp && ! grep -q barrier one/out.hpp; }; then
  fail "the handles are wrong"
fi

echo 'barrier pair { require size == 2, "needs a pair"
  step { signal 1 - rank
  wait 1 - rank } }' >pair.tutti
expect 0 'barrier/pair: skipped 3,4: needs a pair' pair.tutti pair.tutti -n 2..4 -o pair.cpp

cp -r out before
cases=$root/tests/cases
refuses 1 'error[deadlock]' allreduce/ring "$cases/bad/deadlock_send_then_recv_ring.tutti" -o out/out.cpp --depfile out/out.d
refuses 1 'error[syntax]' "$cases/bad/syntax_step_as_variable.tutti" -o out/new.cpp
refuses 1 'refuses every size' pair.tutti -n 3..4 -o out/out.cpp
refuses 1 'nothing to compile' "$cases/good/patterns.tutti" -o out/out.cpp
refuses 2 'would both be called allreduce_ring' allreduce/ring "$cases/good/allreduce_ring.tutti" -o out/out.cpp
refuses 2 'there is no parameter' allreduce/ring --set radx=2 -o out/out.cpp
refuses 2 'ending in .cpp' allreduce/ring
refuses 2 'ending in .cpp' pair.tutti -o pair.tutti
refuses 2 'there is no folder' allreduce/ring -o out/missing/out.cpp
refuses 2 'named like a source file' allreduce/ring -o out/out.cpp --depfile out/out.hpp
refuses 2 "can't start a C++ name" allreduce/ring -o out/out.cpp --prefix 'a;b'
refuses 2 'line break' "one/$awkward" -n 2 -o out/out.cpp --depfile out/out.d
mkdir folder.hpp
refuses 2 'not a plain file' allreduce/ring -o folder.cpp

# Room for the header, but not for the source.
output=$(trap '' XFSZ && ulimit -f 2 && "$tutti" compile allreduce/ring -n 2 -o out/out.cpp 2>&1)
if ! { [[ $? == 1 && $output == *"can't write out/out.cpp"* ]] && diff -r out before; }; then
  fail "a failed write: $output"
fi

finish
