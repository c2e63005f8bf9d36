# shellcheck shell=bash
# Sourced by scripts that test the command in $tutti, and that end with `exit $((failures > 0))`.
failures=0

# expect STATUS TEXT ARGUMENT...
expect() {
  local status=$1 text=$2 output
  shift 2
  output=$("${tutti:?}" "$@" 2>&1)
  if [[ $? != "$status" || $output != *"$text"* ]]; then
    printf 'tutti %s: expected status %s and "%s" in:\n%s\n' "$*" "$status" "$text" "$output"
    failures=$((failures + 1))
  fi
}
