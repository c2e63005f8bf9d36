# shellcheck shell=bash
# What the test scripts share. Each defines the function `subject`, which runs what it tests, and ends with `finish`.
failures=0

# In CI nothing may be skipped.
skip() {
  echo "SKIPPED: $1" >&2
  [[ ${CI:-} == true ]] && exit 1
  exit 77
}

# fail LINE...: the script goes on, and fails at its end.
fail() {
  printf 'FAILED: '
  printf '%s\n' "$@"
  failures=$((failures + 1))
}

# expect STATUS TEXT ARGUMENT...: runs the subject, and leaves what it printed in $output.
expect() {
  local status=$1 text=$2 actual
  shift 2
  output=$(subject "$@" 2>&1)
  actual=$?
  [[ $actual == "$status" && $output == *"$text"* ]] ||
    fail "$*: expected status $status and \"$text\", got status $actual and:" "$output"
}

# expect_lines COUNT PATTERN: of the subject's last output.
expect_lines() {
  [[ $(grep -cE -- "$2" <<<"$output") == "$1" ]] || fail "expected $1 lines with \"$2\" in:" "$output"
}

finish() {
  exit $((failures > 0))
}
