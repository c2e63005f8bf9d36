# shellcheck shell=bash
# What the scripts in this folder share.
failures=0

# In CI nothing may be skipped.
skip() {
  echo "SKIPPED: $1" >&2
  [[ ${CI:-} == true ]] && exit 1
  exit 77
}

fail() {
  printf 'FAILED: %s\n' "$1"
  failures=$((failures + 1))
}

# expect STATUS TEXT COMMAND...: leaves what the command printed in $output.
expect() {
  local status=$1 text=$2
  shift 2
  output=$(timeout 100 "$@" 2>&1)
  [[ $? == "$status" && $output == *"$text"* ]] ||
    fail "$*: expected status $status and \"$text\" in:"$'\n'"$output"
}

# expect_lines COUNT PATTERN: of the last command's output.
expect_lines() {
  [[ $(grep -cE -- "$2" <<<"$output") == "$1" ]] || fail "expected $1 lines with \"$2\" in:"$'\n'"$output"
}

finish() {
  exit $((failures > 0))
}
