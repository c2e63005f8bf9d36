#!/usr/bin/env bash
# Usage: import_command.sh TUTTI. Checks `tutti import`, and that the other commands take what it writes.
set -uo pipefail
tutti=$1
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" "$@"; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")/exchange.xml" "$work"
cd "$work" || exit 1
export TUTTI_CACHE_DIR=$work/cache

expect 0 'allreduce/two_halves: proved for 2 ranks' import exchange.xml -o exchange.tutti
expect 0 'uniform=yes' check exchange.tutti
expect 0 'allreduce/two_halves' cost exchange.tutti --ranks 2
expect 0 '' draw exchange.tutti --ranks 2 -o exchange.svg
expect 0 'allreduce/two_halves' bench exchange.tutti auto -n 2 --bytes 4,12,100K --iterations 3 --engine interpreter
"$tutti" import exchange.xml 2>/dev/null | cmp - exchange.tutti || fail 'standard output differs from the file'

# A failed import leaves the earlier one, and nothing else is ever overwritten.
cp exchange.tutti before
sed 's/"re"/"cpy"/' exchange.xml >wrong.xml
expect 1 'wrong.xml:11:7: error[wrong-result]' import wrong.xml -o exchange.tutti
cmp before exchange.tutti || fail 'a failed import changed its output'
expect 0 'proved' import exchange.xml -o exchange.tutti
echo 'barrier mine {}' >mine.tutti
expect 2 'was not written by' import exchange.xml -o mine.tutti
expect 2 'is the XML file itself' import exchange.xml -o exchange.xml

expect 2 "can't read absent.xml: No such file" import absent.xml
expect 2 "can't read .: Is a directory" import .
expect 1 'longer than the limit' import /dev/zero
expect 1 'not well-formed XML' import exchange.tutti
expect 2 "\`tutti import\` turns" check exchange.xml
expect 2 "--kind: \`barrier\` is not one of" import exchange.xml --kind barrier
finish
