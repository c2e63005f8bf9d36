#!/usr/bin/env bash
# Usage: isolated.sh COMMAND...
# Runs the command as root of new network, mount and host name namespaces, where only loopback exists.
set -uo pipefail
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
export PATH=$PATH:/usr/sbin:/sbin

isolate=(unshare --net --mount --uts)
"${isolate[@]}" true 2>/dev/null || isolate+=(--user --map-root-user)
"${isolate[@]}" ip link set lo up || skip "this test needs iproute2, and root or user namespaces"
exec "${isolate[@]}" bash -c 'ip link set lo up && exec "$@"' - "$@"
