#!/bin/bash
# Usage: tools/benchmark/tool_times.sh
#
# The CPU time of generating, which should grow as the count of instances does, and of simulating.
# Needs build/tilesmith.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/../..
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
cd "$work"

# timed TITLE ARGUMENT...
timed() {
  local TIMEFORMAT="$1: %U s of user time, %S s of system time"
  time "$root/build/tilesmith" "${@:2}" >/dev/null
}

for count in 500 10000; do
  echo "local n = {} for i = 1, $count do n[i] = i end
    gemm { arch = 'gfx942', dtype = 'f16', tile = { 16, each(n), 8 } }" >toy.lua
  timed "generate $count trivial instances" generate toy.lua -o "toy$count" -j1 \
    --templates "$root/tests/fixtures/toy"
done

echo "gemm { arch = 'gfx942', tile = { 128, 128, 64 } }" >gemm.lua
"$root/build/tilesmith" build gemm.lua -o set >/dev/null
timed "verify a 512x512x512 gemm" verify set --simulate --only '*128x128x64*' gemm m=512 n=512 k=512
