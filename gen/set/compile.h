// Compiles a generated set with its own build files.
#ifndef GEN_COMPILE_H
#define GEN_COMPILE_H

#include "gen/set/kernel_set.h"

typedef struct compile_options {
  // Each is PROGRAM or ARCH=PROGRAM. For a target that none applies to, the set finds one.
  const char *const *compilers;
  size_t compiler_count;
  const char *launcher; // NULL, or a program such as ccache
  int64_t jobs;         // 0: Ninja's default
  bool kernels_only;    // leaves out the libraries
  // Compiles all that it can. kernel_set_read_code then fails for just the instances that did not.
  bool keep_going;
} compile_options;

typedef struct compile_report {
  size_t steps;        // that Ninja ran
  char compilers[512]; // "gfx90a with hipcc, gfx942 with clang-22"
  kernel_set *set;     // for the caller to close, even after a failure
} compile_report;

// The program that the user chose for one of a set's targets, or "".
const char *compiler_for(const ts_target *on, const ts_target *targets, size_t count,
                         const compile_options *options);
// Fails if an ARCH=PROGRAM names none of the targets.
bool check_named_archs(const ts_target *targets, size_t count, const compile_options *options,
                       failure *why);
// Runs the set's find-compiler.sh, and returns its status as run_program does. `said` gets the
// compiler's name, or why there is none. `wanted` and `launcher` may be NULL.
int find_compiler(const char *folder, const ts_target *on, const char *wanted, const char *launcher,
                  failure *said);

// Passes the compilers' messages on to standard error.
bool compile_set(const char *folder, const ts_target *targets, size_t target_count,
                 const compile_options *options, compile_report *report, failure *why);

#endif
