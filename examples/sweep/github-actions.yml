# A sweep as a GitHub Actions matrix. Copy it to .github/workflows/ in a checkout of Tilesmith, or
# adapt the paths to where your repository has it. No runner needs a GPU.
name: sweep
on: [push, pull_request]

env:
  CONFIG: configs/full.lua
  PACKAGES: gcc libc6-dev ninja-build pkgconf liblua5.4-dev libjansson-dev libmsgpack-dev libpcre2-dev clang-22 lld-22 llvm-22-dev

jobs:
  shard:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y --no-install-recommends $PACKAGES && tools/build
      # With the last run's results, only the instances that changed are swept.
      - uses: actions/cache@v4
        with:
          path: tilesmith-sweep/*/sweep-cache.jsonl
          key: sweep-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: sweep-${{ matrix.shard }}-
      - run: >-
          build/tilesmith sweep "$CONFIG" --arch gfx90a,gfx942,gfx950 --strict
          --shard ${{ matrix.shard }}/${{ strategy.job-total }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: tilesmith-sweep/*/sweep-results.jsonl
          overwrite: true

  merge:
    needs: shard
    if: ${{ !cancelled() }} # a shard that left no results is a failure here
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y --no-install-recommends $PACKAGES && tools/build
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: build/tilesmith sweep --merge shards --strict --junit sweep.xml --html sweep.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            sweep.xml
            sweep.html
          overwrite: true
