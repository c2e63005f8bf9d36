#!/usr/bin/env bash
# Usage: commands.sh TUTTI TREE. Checks `tutti cost` and `tutti draw` as a user runs them.
set -uo pipefail
tutti=$1
tree=$2
bad=$tree/tests/cases/bad
# shellcheck source=tests/support/checks.sh
source "$(dirname "$0")/../support/checks.sh"
subject() { "$tutti" "$@"; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit 1

# holds FILE COUNT TEXT: that many of its lines have the text.
holds() {
  [[ $(grep -acF -- "$3" "$1") == "$2" ]] || fail "$1 should have '$3' on $2 lines:" "$(cat "$1")"
}

pair=(allreduce/recursive_doubling allreduce/ring)
expect 0 'allreduce/ring overtakes allreduce/recursive_doubling between 8 and 1M bytes at 8 ranks' \
  cost "${pair[@]}" -n 8 --bytes 1M,8
expect 0 'between 4 and 128 ranks at 512K bytes' cost "${pair[@]}" -n 4,128 --bytes 512K --between L=500
"$tutti" cost "${pair[@]}" -n 8 --bytes 8,1M --json >cost.json
holds cost.json 2 '"rounds": 14,'
holds cost.json 1 '"bytes_sent": 1835008,'
holds cost.json 2 '"fastest": true'
holds cost.json 1 '"from": {'
expect 0 '"microseconds": 7.0,' cost barrier/dissemination --hosts 5,5 --inside L=7000,o=0 --json
expect 0 '"microseconds": 9.0,' cost barrier/dissemination --hosts 5,6 --between 'L = 9000, o=0' --json
expect 0 '"host_bytes": 49152,' cost alltoall/direct --machine 4x4 --bytes 1K --json
expect 0 '"trips": 2,' cost bcast/by_host --machine 16x4 --bytes 8 --json
expect 0 '--nics 2 --stable-memory' cost bcast/lanes --machine 2x2 --nics 2 --stable-memory
expect 2 '--nics' cost bcast/lanes --nics 0
# Schedules of different kinds are no rivals.
expect 0 '' cost allreduce/ring bcast/binomial -n 8
expect_lines 0 '[*]|overtakes'
expect 0 'not for 7 ranks' cost allreduce/swing -n 7,8
expect 1 'not for 7 ranks' cost allreduce/swing -n 7
expect 1 'error[deadlock]: at 4 ranks' cost "$bad/deadlock_send_then_recv_ring.tutti" -n 4
expect 1 'error[wrong-result]' cost "$bad/wrong-result_alltoall_transposed.tutti" --json
expect 1 'error[limit]' cost barrier/dissemination -n 2000000000
expect 2 "did you mean \`radix\`?" cost allreduce/knomial allreduce/ring --set radx=3
expect 2 'is not a number of nanoseconds' cost allreduce/ring --between L=nan
expect 2 'is not one of L, o, g, G' cost allreduce/ring --inside X=1
expect 2 'either --hosts or --ranks-per-host' cost allreduce/ring --hosts 0,1 --ranks-per-host 2
expect 2 '--goal takes one call' cost allreduce/ring --goal ring.goal
expect 1 "can't write /dev/full" cost allreduce/ring --bytes 8 --goal /dev/full

"$tutti" cost allreduce/ring -n 4 --bytes 4K --local reduce=2 --goal - >ring.goal
holds ring.goal 1 'num_ranks 4'
holds ring.goal 24 ': send 1024b to '
holds ring.goal 12 ': calc 2048'
halves() { awk -v verb="$1" '/^rank/ {r = $2} $2 == verb {print (verb == "send" ? r " " $5 : $5 " " r), $3, $7}' ring.goal; }
[[ $(halves send | sort -u) == "$(halves recv | sort)" ]] || fail 'the sends and receives in GOAL do not pair up'

"$tutti" draw allreduce/recursive_doubling --ranks 6 | cmp - "$tree/docs/images/recursive_doubling.svg" ||
  fail 'run: tutti draw allreduce/recursive_doubling --ranks 6 -o docs/images/recursive_doubling.svg'
expect 0 '' draw allreduce/ring --ranks 4 -o ring.svg
holds ring.svg 12 '<g class="message reduce">'
holds ring.svg 12 '<g class="message store">'
holds ring.svg 6 '>output[3]</text>'
holds ring.svg 1 '>round 6<'
holds ring.svg 0 'class="network"'
expect 0 '' draw allgather/ring --machine 2x3 -o hosts.svg
holds hosts.svg $((2 * 5 + 1)) 'class="network"'
holds hosts.svg 1 '>between hosts<'
expect 1 'error[deadlock]' draw "$bad/deadlock_send_then_recv_ring.tutti" -n 5 -o cycle.svg
holds cycle.svg 5 '<g class="wait fault">'
expect 1 'error[wrong-result]' draw "$bad/wrong-result_alltoall_transposed.tutti" -n 3 -o wrong.svg
holds wrong.svg 1 '] is wrong</text>'
expect 1 'error[race]' draw "$bad/race_children_share_scratch.tutti" -o race.svg
grep -q 'class="message fault"' race.svg || fail 'the race is not marked'
expect 1 'error[range]' draw "$bad/range_root_twice_in_among.tutti" -o none.svg
expect 1 'is not for 3 ranks' draw allreduce/swing -n 3 -o none.svg
expect 1 'error[limit]' draw allreduce/ring -n 256 -o none.svg
expect 2 'from 1 to 256' draw allreduce/ring -n 257 -o none.svg
[[ ! -e none.svg ]] || fail 'a refusal left a file behind'
cp "$tree/examples/star.tutti" star.txt
expect 2 'could destroy a schedule' draw ./star.txt -o star.txt
expect 2 'could destroy a schedule' draw allreduce/ring -o other.tutti
expect 2 'could destroy a schedule' cost ./star.txt --bytes 8 --goal star.txt
cmp "$tree/examples/star.tutti" star.txt || fail 'a schedule was overwritten'
expect 2 'pictures are SVG' draw allreduce/ring -o ring.png
expect 1 "can't write missing/ring.svg" draw allreduce/ring -o missing/ring.svg

odd=$'<b>&\x01\xff.tutti'
cp "$bad/deadlock_send_then_recv_ring.tutti" "$odd"
expect 1 'error[deadlock]' draw "$odd" -n 2 -o odd.svg
holds odd.svg 0 '<b>'
grep -qF $'&#60;b&#62;&#38;\xef\xbf\xbd\xef\xbf\xbd.tutti' odd.svg || fail 'the path is not escaped'
finish
