# shellcheck shell=bash
# What is asked of every copy of Tutti. Sourced, this moves to a temporary folder with a copy of outside/.
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
cp -r "$root/tests/package/outside" "outside project"
cp "$root/examples/allreduce.c" .
export TUTTI_CACHE_DIR=$work/cache
unset LD_LIBRARY_PATH

die() {
  printf 'FAILED: %s\n' "$*" >&2
  exit 1
}

# prints TEXT COMMAND...: the command succeeds, and TEXT is in its output, which is left in $output.
prints() {
  local text=$1
  shift
  output=$("$@" 2>&1) || die "$*: $output"
  [[ $output == *"$text"* ]] || die "$*: expected '$text' in: $output"
}

# check_application TUTTI CMAKE-ARGUMENT...: builds the outside project, and runs it without its .tutti files.
check_application() {
  local tutti=$1 used="outside project/schedules/exchange.tutti"
  shift
  prints '' cmake -S "outside project" -B application -G Ninja "$@"
  prints 'Compiling the schedules of app' cmake --build application --target app
  prints 'no work to do' cmake --build application --target app

  # Ninja goes by time stamps, so the change must be later than the last build by the file system's clock.
  echo '# A later thought.' >>"$used"
  until [[ $used -nt application/app ]]; do touch "$used"; done
  prints 'Compiling the schedules of app' cmake --build application --target app
  grep -q 'A later thought' application/app || die "the application lacks the change to a used file"

  rm -r "outside project"
  prints 'engine aot, without LLVM' "$tutti" run -n 3 application/app
  [[ $output != *interpreter* ]] || die "a listed size was reported: $output"
  prints 'engine interpreter, without LLVM' "$tutti" run -n 4 application/app
  [[ $(grep -c 'allreduce/mine was compiled for 2,3,8 ranks' <<<"$output") == 1 ]] ||
    die "an unlisted size must be reported once: $output"
}

# check_links FOLDER: each link in the Markdown pages there leads to a file, and to a heading if it names one.
check_links() {
  local page link target links=0
  for page in "$1/README.md" "$1"/docs/*.md; do
    while IFS= read -r link; do
      [[ $link != *://* ]] || continue
      target=$(dirname "$page")/${link%%#*}
      [[ $link != '#'* ]] || target=$page
      [[ -e $target ]] || die "$page links to $link, which is not installed"
      links=$((links + 1))
      [[ $link == *'#'* ]] || continue
      output=$(sed -nE '/^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p}' "$target")
      grep -qxF -- "${link#*#}" <<<"$output" || die "$page links to $link, but there is no such heading"
    done < <(grep -oP '\]\(\K[^) ]+(?=\))' "$page")
  done
  ((links > 0)) || die "the documents are missing"
}

# check_installed PREFIX
check_installed() {
  local prefix=$1 libraries flags strangers
  libraries=$(dirname "$(find "$prefix" -name libtutti.so)")
  prints 'Library soname: [libtutti.so.' env LC_ALL=C readelf -d "$libraries/libtutti.so"
  [[ $output != *LLVM* ]] || die "libtutti.so needs LLVM"
  strangers=$(nm -DC --defined-only "$libraries/libtutti.so" | cut -d' ' -f3- |
    grep -vE '^((typeinfo|typeinfo name|vtable) for )?(tutti_|tutti::([A-Z]|detail::|[a-z_]+[[(]))') || true
  [[ -z $strangers ]] || die "libtutti.so exports more than the API: $strangers"
  prints 'allreduce/ring: ok' "$prefix/bin/tutti" check "$prefix/share/tutti/schedules/allreduce/ring.tutti" -n 3
  check_links "$prefix/share/doc/tutti"

  check_application "$prefix/bin/tutti" -DCMAKE_PREFIX_PATH="$prefix"

  read -ra flags < <(PKG_CONFIG_PATH=$libraries/pkgconfig pkg-config --cflags --libs tutti)
  prints '' "${CC:-cc}" -std=c11 -Wall -Wextra -Werror allreduce.c "${flags[@]}" -Wl,-rpath,"$libraries" -o allreduce
  prints '' "$prefix/bin/tutti" run -n 2 ./allreduce
  if grep -q 'Tutti_JIT_FOUND ON' "$libraries/cmake/Tutti/TuttiConfig.cmake"; then
    prints '' env TUTTI_ENGINE=jit ./allreduce
    prints 'define ' "$prefix/bin/tutti" show allreduce/ring -n 2 --stage llvm
  fi
}
