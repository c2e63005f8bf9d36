#!/usr/bin/env bash
# Usage, from the top of the tree: run_examples.sh BUILD PAGE... Runs the examples in Markdown pages.
#
# Each page gets a temporary folder with links to the tree's folders and to BUILD as `build`, and has `tutti`
# on its path. What happens to a fenced block depends on the words after its fence:
#   LANGUAGE file=NAME  It is saved under that name.
#   console             Each line "$ COMMAND" is run, and must print the lines after it, where "..." stands for
#                       any text. It must succeed, or else end in "# fails" and exit with 1.
#   cpp, c              It must compile as the body of a function, with the names that fragments.h declares.
#   sh                  Each line that starts with one of tutti's quick subcommands is run, and must succeed.
set -uo pipefail
build=$(realpath "$1")
tree=$PWD
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH=$build/bin:$PATH TUTTI_CACHE_DIR=$work/cache
quick='^(build/bin/)?tutti (check|show|draw|cost|list|info|compile)( |$)'
failures=0

# matches TEXT PATTERN
matches() {
  local text=$1 pattern=$2 part
  [[ $pattern == *...* ]] || { [[ $text == "$pattern" ]] && return; return 1; }
  part=${pattern%%...*}
  [[ $text == "$part"* ]] || return 1
  while text=${text#*"$part"} pattern=${pattern#*...} && [[ $pattern == *...* ]]; do
    part=${pattern%%...*}
    [[ $text == *"$part"* ]] || return 1
  done
  [[ $text == *"$pattern" ]]
}

# Runs the command that has been read, if there is one.
finish_command() {
  [[ -n $command ]] || return 0
  local output status wanted=0
  [[ $command != *'# fails' ]] || wanted=1
  output=$(bash -o pipefail -c "$command" 2>&1 </dev/null)
  status=$?
  if ((status != wanted)) || ! matches "$output" "${expected%$'\n'}"; then
    printf '%s: %s\nshould exit with %s and print:\n%s\nbut exited with %s and printed:\n%s\n\n' \
      "$page" "$command" "$wanted" "$expected" "$status" "$output"
    failures=$((failures + 1))
  fi
  commands=$((commands + 1))
  command='' expected=''
}

finish_fragment() {
  local compiler=(c++ -x c++ -std=c++20)
  [[ $block == cpp ]] || compiler=(cc -x c -std=c99)
  "${compiler[@]}" -fsyntax-only -Werror -Iruntime/include -include tests/workbench/fragments.h - \
    <<<"void fragment(void) { $fragment }" || failures=$((failures + 1))
  commands=$((commands + 1))
  fragment=''
}

take_line() {
  if [[ $command == *\\ ]]; then
    command+=$'\n'$1
  elif [[ $block == *file=* ]]; then
    printf '%s\n' "$1" >>"${block##*file=}"
  elif [[ $block == cpp || $block == c ]]; then
    fragment+=$1$'\n'
  elif [[ $block == console && $1 == '$ '* ]]; then
    finish_command
    command=${1#'$ '}
  elif [[ $block == console ]]; then
    expected+=$1$'\n'
  elif [[ $block == sh && $1 =~ $quick ]]; then
    finish_command
    command=$1 expected=...
  fi
}

for page in "$@"; do
  cd "$(mktemp -d -p "$work")" || exit 1
  ln -s "$build" build
  ln -s "$tree"/{docs,examples,runtime,schedules,tests,tools} .
  block='' command='' expected='' fragment='' commands=0
  while IFS= read -r line; do
    if [[ $line != '```'* ]]; then
      take_line "$line"
    elif [[ -n $block ]]; then
      finish_command
      [[ -z $fragment ]] || finish_fragment
      block=''
    else
      block=${line#'```'}
      block=${block:-text}
      [[ $block != *file=* ]] || : >"${block##*file=}"
    fi
  done <"$tree/$page"
  # A picture that an example draws must be the one that the manual shows.
  for picture in *.svg; do
    [[ ! -e docs/images/$picture ]] || cmp "$picture" "docs/images/$picture" || failures=$((failures + 1))
  done
  echo "$page: $commands commands"
  ((commands > 0)) || failures=$((failures + 1))
done
exit $((failures > 0))
