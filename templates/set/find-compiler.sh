#!/bin/sh
# Usage, in the set's folder: sh find-compiler.sh ARCH hip|cuda [COMPILER [LAUNCHER] | --again]
#
# Writes obj/compile-ARCH.sh, which compiles one kernel on this machine. Without COMPILER it takes
# the first one that really compiles for ARCH, and --again repeats the last request. An unchanged
# choice leaves the file alone, so that Ninja rebuilds nothing.
set -eu
arch=$1 driver=$2 compiler=${3:-} launcher=${4:-}
script=obj/compile-$arch.sh memo=obj/compile-$arch.memo

recall() { [ ! -f "$memo" ] || sed -n "$1" "$memo"; }

# A built set may have come to a machine without its compiler, where Ninja need compile no kernel.
may_lack=false
if [ "$compiler" = --again ]; then
  [ ! -f "$script" ] || may_lack=true
  compiler=$(recall 2p) launcher=$(recall 's/^launcher //p')
  [ "$(recall 3p)" != searched ] || compiler=
fi

quoted() {
  printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"
}

for program in "$compiler" "$launcher"; do
  if [ -n "$program" ] && ! command -v "$program" >/dev/null; then
    ! $may_lack || exit 0
    echo "there is no program named $(quoted "$program")" >&2
    exit 2
  fi
done

if [ "$driver" = cuda ]; then
  set -- nvcc "${CUDA_PATH:-/usr/local/cuda}/bin/nvcc"
else
  rocm=${ROCM_PATH:-/opt/rocm}
  set -- amdclang "$rocm/bin/amdclang" "$rocm/llvm/bin/clang" hipcc "$rocm/bin/hipcc" \
    clang-23 clang-22 clang-21 clang-20 clang-19 clang
fi

# The usual compilers count even if another is named, since that may be a script that calls them.
# A package's files come with old dates, but their folder's changes.
watched=$(for program in "$compiler" "$launcher" "$@"; do
  if found=$(command -v "$program") && [ -f "$found" ]; then
    printf '%s\n' "$found"
    [ "$(head -c 2 "$found")" = '#!' ] || dirname "$(readlink -f "$found")"
  fi
done)
[ -z "$compiler" ] || set -- "$compiler"

mkdir -p obj
# For Ninja. A name that it could not read becomes one of no file, so that it always asks again.
{ printf '%s: ' "$script" && printf '%s\n' "$watched" | LC_ALL=C tr -c '\nA-Za-z0-9/._+-' _ |
  tr '\n' ' ' && echo; } >"obj/compile-$arch.d"

# Trying a compiler is slow, so the answer is kept until the question or the programs change.
place="$(uname -n) $(stat -c %i obj)"
question=$({
  printf '%s\n' "$place" "$compiler" "$launcher" && cat "$0"
  printf '%s\n' "$watched" | while IFS= read -r file; do
    [ ! -f "$file" ] || stat -L -c '%n %s %y %z' "$file"
  done
} | cksum)
if [ -f "$script" ] && [ "$(recall 1p)" = "$question" ]; then
  recall 2p
  exit
fi

probe=$(mktemp -d obj/probe.XXXXXX)
trap 'rm -rf "$probe"' EXIT
trap 'exit 130' HUP INT TERM
echo 'extern "C" __attribute__((global)) void probe(int *p) { *p = 1; }' >"$probe/probe.hip"
needs_clang() {
  echo "static_assert(__clang_major__ >= $1, \"$arch needs clang $1 or later\");" >>"$probe/probe.hip"
}
case $arch in
gfx11*) needs_clang 18 ;; # older ones know the name, but not all the kernels' instructions
gfx12*) needs_clang 19 ;; # 18 lets two loads race for one register
esac

# works COMPILER FLAG...: whether they give a plain ELF code object.
works() {
  flags=$(shift && echo "$@")
  rm -f "$probe/probe.o"
  "$@" "$probe/probe.hip" -o "$probe/probe.o" >"$probe/log" 2>&1 </dev/null &&
    [ "$(head -c 4 "$probe/probe.o" | tail -c 3)" = ELF ]
}

# Leaves the compiler's flags in `flags`.
knows_target() {
  if [ "$driver" = cuda ]; then
    works "$1" -x cu "-gencode=arch=compute_${arch#sm_}a,code=${arch}a" -cubin -O3 -std=c++17
    return
  fi
  set -- "$1" -x hip "--offload-arch=$arch" --cuda-device-only --no-gpu-bundle-output \
    -nogpulib -nogpuinc -O3 -std=c++17 -c
  # Older ROCm runtimes cannot load version 6, a recent clang's default. ROCm 5.2 cannot link 5.
  works "$@" -mcode-object-version=5 || works "$@"
}

chosen=
for program in "$@"; do
  if command -v "$program" >/dev/null && knows_target "$program"; then
    chosen=$program
    break
  fi
done
if [ -z "$chosen" ] && [ -n "$compiler" ]; then
  echo "$compiler cannot compile for $arch:" | cat - "$probe/log" | head -n 10 >&2
  exit 2
elif [ -z "$chosen" ]; then
  ! $may_lack || exit 0
  echo "no compiler for $arch: none of these is installed and knows it: $*" >&2
  exit 1
fi

# With this checksum, an upgrade or an edit rebuilds. Without a target, hipcc would look for GPUs.
identity=$({
  # shellcheck disable=SC2086 # our own flags, split on purpose
  "$chosen" $flags --version || true
  cat "$(command -v "$chosen")" ${launcher:+"$(command -v "$launcher")"} || true
} 2>/dev/null | cksum)
cat >"$probe/script" <<EOF
# This machine's compiler for $arch, written by find-compiler.sh. Its checksum: $identity
exec ${launcher:+$(quoted "$launcher") }$(quoted "$chosen") $flags "\$@"
EOF
rm -f "$memo"
cmp -s "$probe/script" "$script" || mv "$probe/script" "$script"
{
  printf '%s\n' "$question" "$chosen" "$([ -n "$compiler" ] && echo named || echo searched)" \
    "launcher $launcher" "place $place"
  stat -L -c 'compiler %s %.9Y %n' "$(command -v "$chosen")"
  printf '%s\n' "$watched" | sed 's/^/watch /'
} >"$probe/memo"
mv "$probe/memo" "$memo"
printf '%s\n' "$chosen"
