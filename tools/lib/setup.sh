# shellcheck shell=bash
# Installs what the project's scripts need, and says so. Expects the repository's root as the
# working directory.

BUILD_PACKAGES=(gcc libc6-dev ninja-build pkgconf liblua5.4-dev libjansson-dev libmsgpack-dev
  libpcre2-dev clang-22 lld-22 llvm-22-dev libpython3-dev)
# shellcheck disable=SC2034 # for the scripts that source this
TEST_PACKAGES=("${BUILD_PACKAGES[@]}" libcmocka-dev libamdhip64-dev g++ python3 cmake make
  python3-venv git ccache clang-tools-22)

say() { printf '\n== %s\n' "$*"; }

die() {
  echo "$0: $*" >&2
  exit 1
}

# project_version ROOT
project_version() { sed -n 's/^#define TS_VERSION "\(.*\)"$/\1/p' "$1/runtime/include/tilesmith.h"; }

# A set has the runtime in one folder, so its files include each other by name alone.
# runtime_flags BUILD
runtime_flags() {
  printf -- '-iquote %s ' runtime/{include,core,drivers,dispatch,single_pass,weights,ops/*} "$1/rendered"
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# need_packages NAME...: Debian's names.
need_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
    return
  fi
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  [[ ${#missing[@]} -gt 0 ]] || return 0
  say "Installing ${missing[*]}"
  if [[ $EUID -ne 0 ]]; then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  # One unreachable repository fails the update, though the others may have all that we need.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
    die "could not install ${missing[*]}. Outside Debian, LLVM 22 is at apt.llvm.org"
}

# show_usage_if_asked ARGUMENT...: on --help, prints the script's opening comment and exits.
show_usage_if_asked() {
  [[ " $* " == *" --help "* || " $* " == *" -h "* ]] || return 0
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  exit 0
}

# need_tilesmith ROOT: builds the program and sets TILESMITH, unless that names one already.
need_tilesmith() {
  [[ -z ${TILESMITH:-} ]] || return 0
  need_packages "${BUILD_PACKAGES[@]}"
  say "Building build/tilesmith"
  "$1/tools/build"
  TILESMITH=$1/build/tilesmith
}

# Dozens of the tests' sets compile the same runtime, and the same general instances.
use_ccache() {
  command -v ccache >/dev/null || return 0
  export CC="ccache cc" CCACHE_DIR=$PWD/build/ccache PATH=$PWD/build/cached:$PATH
  mkdir -p build/cached
  ln -sf "$(command -v ccache)" build/cached/clang-22
}
