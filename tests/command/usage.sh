#!/usr/bin/env bash
# Usage: usage.sh TUTTI. Checks help, advice and exit statuses, and `tutti list`.
set -uo pipefail
tutti=$1
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" "$@"; }

expect 2 'Subcommands:'
expect 0 'tutti 0.2.' --version
expect 0 '  list ' --help
expect 0 'tutti list allreduce' help list
for name in $("$tutti" --help | awk '/^Subcommands:/ {inside = 1; next} !NF {inside = 0} inside {print $1}'); do
  expect 0 $'Example:\n'"  tutti $name" "$name" --help
done

expect 2 "did you mean \`list\`?" lsit
expect 2 "did you mean \`--version\`?" --verison
expect 2 "did you mean \`--json\`?" list --jsno
expect 2 "unknown option \`-x\`" list -x
expect 2 "did you mean \`allreduce\`?" list alreduce
expect 2 "unexpected argument \`scan\`" list bcast scan

expect 0 'allreduce/knomial (radix = 4)' list
expect 0 'Restrictions: needs a power of two.' list bcast
expect 0 '"name": "scan/doubling"' list --json scan
[[ $("$tutti" list scan) != *exscan* ]] || { echo 'list scan shows another kind' && exit 1; }
! "$tutti" list scan >/dev/full 2>/dev/null || { echo 'a failed write went unnoticed' && exit 1; }
finish
