# shellcheck shell=bash
# shellcheck disable=SC2016 # the dollar signs in single quotes are Ninja's
# Writes a build folder's build.ninja. Sources are found by where they lie, so a new file needs
# no change here. Expects the repository's root as the working directory.

LLVM_CONFIG=${LLVM_CONFIG:-llvm-config-22}
NOT_PYTHON=(! -path 'runtime/python/*')
# What both the program and the simulator's library hold. None needs LLVM.
IN_BOTH=(gen/base/threads.c tools/sim/{loader/elf_file,error,inspect/{cubin,occupancy}}.c)

# The first stage, which renders the operators' parts of the runtime.
FIRST_STAGE=(gen/base/{failure,files,memory,spelling}.c gen/config/{assets,lua_json,script,script_text}.c)

# files FOLDER PATTERN [FIND OPTION]...: the matching files, sorted; none if FOLDER is missing.
files() {
  [[ -d $1 ]] || return 0
  find "$1" "${@:3}" -type f -name "$2" | LC_ALL=C sort
}

# compile_edges FLAGS SOURCE...: prints the edges, and leaves their outputs in `objects`.
# `after` may name what they wait for.
compile_edges() {
  local flags=$1 source object
  objects=
  for source in "${@:2}"; do
    object=\$builddir/obj/${source#\$builddir/}
    printf 'build %s.o: cc %s%s\n  flags = %s\n' "${object%.c}" "$source" "${after:-}" "$flags"
    objects+=" ${object%.c}.o"
  done
}

# link_edge OUTPUT INPUTS LIBRARIES [FLAGS]
link_edge() {
  printf 'build $builddir/%s: link %s\n  libs = %s\n  flags = %s\n' "$1" "$2" "$3" "${4:-}"
}

# test_edges FOLDER FLAGS ARCHIVE LIBRARIES [FIND OPTION]...: one program for each test_*.c; adds to
# `suites`.
test_edges() {
  local sources source support
  mapfile -t sources < <(files "$1/support" '*.c')
  compile_edges "$2 \$test_flags" "${sources[@]}"
  support="\$builddir/$1/libsupport.a"
  echo "build $support: archive$objects"
  for source in $(files "$1" 'test_*.c' "${@:5}"); do
    compile_edges "$2 \$test_flags" "$source"
    link_edge "${source%.c}" "$objects $support $3" "-lcmocka $4"
    suites+=" \$builddir/${source%.c}"
  done
}

# Leaves the rendered files in `rendered`, and the first stage's shared objects in `first_objects`.
render_edges() {
  local description name
  rendered=('$builddir'/rendered/{tilesmith_{operators,types}.h,operators.{h,c},tables.c})
  for description in gen/ops/*/op.lua; do
    name=$(basename "$(dirname "$description")")
    rendered+=('$builddir'/rendered/{"tilesmith_$name.h","$name"_{kernel.h,schema.{h,c}}})
  done
  compile_edges '$host_flags' "${FIRST_STAGE[@]}"
  first_objects=$objects
  compile_edges '$host_flags' gen/render/main.c
  link_edge render "$objects$first_objects" '$host_libs'
  echo "build ${rendered[*]}: render | \$builddir/render $({ files gen '*.lua' &&
    files templates/bindings '*.in'; } | xargs)"
  echo "build rendered: phony ${rendered[*]}"
  echo 'build docs: render_checkout | $builddir/render'
}

host_edges() {
  local sources embedded library folder rendered first_objects
  render_edges
  after=' || rendered'
  mapfile -t embedded < <(echo LICENSE && files gen '*.lua' && files configs/models '*.lua' &&
    files runtime '*.[ch]' "${NOT_PYTHON[@]}" && files templates '[!.]*' && files tools/sweep/page '*')
  echo "build \$builddir/embedded.c: embed ${embedded[*]} ${rendered[*]} | tools/lib/embed.sh"
  printf 'build $builddir/obj/embedded.o: cc $builddir/embedded.c\n  flags = -I.\n'
  # A generated set compiles the runtime with no macros of ours, so this build does too.
  mapfile -t sources < <(files runtime '*.c' "${NOT_PYTHON[@]}" &&
    printf '%s\n' "${rendered[@]}" | grep '\.c$')
  compile_edges '$runtime_flags' "${sources[@]}"
  library="\$builddir/obj/embedded.o$objects$first_objects"
  compile_edges '$host_flags $shared_flags' "${IN_BOTH[@]}"
  library+=$objects common_objects=$objects
  mapfile -t sources < <(files gen '*.c' ! -name threads.c ! -name main.c |
    grep -vxF "$(printf '%s\n' "${FIRST_STAGE[@]}")" &&
    for folder in cli harness inspect ops predict reference sweep tune verify workload; do
      files tools/$folder '*.c' ! -name main.c
    done)
  compile_edges '$host_flags' "${sources[@]}"
  echo "build \$builddir/libhost.a: archive $library$objects"
  test_edges tests '$host_flags' '$builddir/libhost.a' '$host_libs' ! -path 'tests/sim/*' \
    ! -path 'tests/aiter/*'
  compile_edges '$host_flags' tools/cli/main.c
  link_edge tilesmith "$objects \$builddir/libhost.a" '$host_libs'
  compile_edges '$host_flags' tools/benchmark/launch_time.c
  link_edge launch-time "$objects \$builddir/libhost.a" '$host_libs'
  shipped+=' $builddir/tilesmith' products+=' $builddir/launch-time'
}

# Without LLVM the generator and the runtime still build.
simulator_edges() {
  local sources
  mapfile -t sources < <(files tools/sim '*.c' | grep -vxF "$(printf '%s\n' "${IN_BOTH[@]}")")
  [[ ${#sources[@]} -gt 0 ]] && command -v "$LLVM_CONFIG" >/dev/null || return 0
  compile_edges '$sim_flags' "${sources[@]}"
  objects+=$common_objects
  link_edge libtilesmith-sim.so "$objects" '$sim_libs' '-shared -Wl,-z,defs'
  shipped+=' $builddir/libtilesmith-sim.so'
  echo "build \$builddir/libsim.a: archive$objects"
  test_edges tests/sim '$sim_flags' '$builddir/libsim.a' '$sim_libs'
  aiter_edges
}

# The tool that runs AITER's kernels holds the simulator itself, and is not installed.
aiter_edges() {
  local sources archives='$builddir/libaiter.a $builddir/libhost.a $builddir/libsim.a'
  mapfile -t sources < <(files tools/aiter '*.c' ! -name main.c)
  compile_edges '$host_flags' "${sources[@]}"
  echo "build \$builddir/libaiter.a: archive$objects"
  compile_edges '$host_flags' tools/aiter/main.c
  link_edge tilesmith-aiter "$objects $archives" '$host_libs $sim_libs'
  products+=' $builddir/tilesmith-aiter'
  test_edges tests/aiter '$host_flags' \
    "\$builddir/tests/libsupport.a $archives" '$host_libs $sim_libs'
}

# In place, so that the checkout's Python module can be imported. All else builds without Python.
python_edges() {
  local flags module=runtime/python/tilesmith/_eager.abi3.so
  flags=${PYTHON_CFLAGS:-$(pkg-config --silence-errors --cflags python3)} || return 0
  compile_edges "$flags \$shared_flags" runtime/python/eager.c
  printf 'build %s: link%s\n  flags = -shared\nbuild python: phony %s\n' $module "$objects" $module
  products+=' python'
}

mock_edges() {
  local source library
  for source in $(files tests/mocks '*.c' -maxdepth 1); do
    library=mocks/lib$(basename "$source" .c).so
    compile_edges '$host_flags -fPIC' "$source"
    link_edge "$library" "$objects" '-ldl -lpthread -lm' -shared
    suites+=" \$builddir/$library"
  done
}

settings() {
  echo "builddir = $1"
  echo "flavour = $2"
  echo "cc = ${CC:-gcc}"
  [[ ${CI:-} != true ]] || echo 'werror = -Werror'
  echo "runtime_flags = $(runtime_flags "$1")"
  echo "library_cflags = $(pkg-config --cflags lua5.4 jansson libpcre2-8 | sed 's/-I/-isystem /g')"
  if command -v "$LLVM_CONFIG" >/dev/null; then
    echo "llvm_include = $("$LLVM_CONFIG" --includedir)"
    echo "llvm_libs = -L$("$LLVM_CONFIG" --libdir) $("$LLVM_CONFIG" --libs)"
  fi
}

# configure FOLDER COMPILER_FLAGS
configure() {
  local objects common_objects after shipped='' products='' suites=''
  mkdir -p "$1"
  ln -sfnr configs "$1/configs" # the program finds stock configs beside itself
  {
    settings "$1" "$2"
    cat build.ninja.in
    host_edges
    simulator_edges
    [[ $1 != build ]] || python_edges
    mock_edges
    echo "build shipped: phony$shipped"
    echo "build products: phony shipped$products"
    echo "build suites: phony products$suites"
    echo 'build install: install | products'
    echo 'default products'
  } >"$1/build.ninja"
}
