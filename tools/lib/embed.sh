#!/bin/bash
# Prints the C file that defines gen/base/embedded.h's table for the given files.
set -euo pipefail

echo '#include "gen/base/embedded.h"'
index=0
for path in "$@"; do
  # The checksum is for compiler caches, which cannot see through .incbin.
  printf '__asm__(".pushsection .rodata\\nfile_%d: .incbin \\"%s\\"\\n.byte 0 /* %s */\\n.popsection");\n' \
    "$index" "$path" "$(cksum <"$path")"
  printf 'extern const char file_%d[] __attribute__((visibility("hidden")));\n' "$index"
  index=$((index + 1))
done
echo 'const embedded_file embedded_files[] = {'
index=0
for path in "$@"; do
  printf '  {"%s", file_%d, %d},\n' "${path/#*\/rendered\//rendered/}" "$index" "$(wc -c <"$path")"
  index=$((index + 1))
done
echo '};'
echo "const size_t embedded_file_count = $index;"
