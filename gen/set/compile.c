#include "gen/set/compile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gen/base/memory.h"
#include "gen/base/process.h"
#include "gen/base/progress.h"

// Ninja starts its own lines with this, which tells them from the compilers'.
#define STATUS_MARK "tilesmith-step "

// The program in ARCH=PROGRAM, or NULL if the choice names no architecture.
static const char *program_after_arch(const char *choice) {
  size_t length = strcspn(choice, "=/");
  return choice[length] == '=' ? choice + length + 1 : NULL;
}

static bool names_arch(const char *choice, const char *arch) {
  return !strncmp(choice, arch, strlen(arch)) && choice[strlen(arch)] == '=';
}

// In a set for both vendors, a bare program serves NVIDIA's targets if it is called nvcc, and
// otherwise AMD's.
const char *compiler_for(const ts_target *on, const ts_target *targets, size_t count,
                         const compile_options *options) {
  bool mixed = false;
  for (size_t t = 0; t < count; ++t)
    mixed = mixed || strcmp(targets[t].driver, on->driver) != 0;
  const char *bare = "", *named = NULL;
  for (size_t i = 0; i < options->compiler_count; ++i) {
    const char *choice = options->compilers[i];
    bool is_nvcc = strstr(basename(choice), "nvcc") != NULL;
    if (names_arch(choice, on->arch)) named = program_after_arch(choice);
    if (!program_after_arch(choice) && (!mixed || is_nvcc == !strcmp(on->driver, "cuda")))
      bare = choice;
  }
  return named ? named : bare;
}

bool check_named_archs(const ts_target *targets, size_t count, const compile_options *options,
                       failure *why) {
  for (size_t i = 0; i < options->compiler_count; ++i) {
    bool applies = !program_after_arch(options->compilers[i]);
    for (size_t t = 0; t < count; ++t)
      applies = applies || names_arch(options->compilers[i], targets[t].arch);
    if (!applies)
      return fail_with(why, EXIT_BAD_INPUT, "--compiler %s names no architecture of this set",
                       options->compilers[i]);
  }
  return true;
}

// Links stay as they are, since compilers act on their name.
static char *from_anywhere(const char *program) {
  if (*program == '/' || !strchr(program, '/')) return new_string("%s", program);
  char *here = getcwd(NULL, 0), *path = new_string("%s/%s", here ? here : ".", program);
  free(here);
  return path;
}

static void collect_line(const char *line, void *text) {
  buffer_printf(text, "%s", line);
}

int find_compiler(const char *folder, const ts_target *on, const char *wanted, const char *launcher,
                  failure *said) {
  char *compiler_path = from_anywhere(wanted ? wanted : "");
  char *launcher_path = from_anywhere(launcher ? launcher : "");
  const char *arguments[] = {"sh",          "find-compiler.sh", on->arch, on->driver,
                             compiler_path, launcher_path,      NULL};
  buffer text = {0};
  const int status = run_program(folder, arguments, collect_line, &text, said);
  if (status >= 0)
    fail_with(said, status == EXIT_BAD_INPUT ? EXIT_BAD_INPUT : EXIT_CHECK_FAILED, "%.*s",
              (int)text.size - 1, text.size ? text.data : "");
  buffer_free(&text);
  free(compiler_path);
  free(launcher_path);
  return status;
}

// A machine with only a kernel compiler may lack `cc`. AMD's compilers take C too, and nvcc needs
// gcc.
static void choose_c_compiler(const ts_target *on, const char *kernel_compiler) {
  const char *arguments[] = {"sh", "-c", "command -v cc >/dev/null", NULL};
  failure ignored;
  if (!getenv("CC") && run_program(".", arguments, NULL, NULL, &ignored) > 0)
    setenv("CC", strcmp(on->driver, "cuda") ? kernel_compiler : "gcc", 1);
}

static void read_ninja_line(const char *line, void *steps) {
  if (!strncmp(line, STATUS_MARK, strlen(STATUS_MARK))) {
    char *rest = NULL;
    const size_t finished = strtoul(line + strlen(STATUS_MARK), &rest, 10);
    progress_show("compiling", finished, strtoul(rest, NULL, 10));
    *(size_t *)steps += !strstr(rest, " Finding a compiler "); // which builds nothing
  } else if (strcmp(line, "ninja: no work to do.\n") != 0) {
    progress_clear();
    (void)fputs(line, stderr);
  }
}

static bool run_ninja(const char *folder, const compile_options *options, size_t *steps,
                      failure *why) {
  const char *arguments[5] = {"ninja", options->keep_going ? "-k0" : "-k1"};
  char *jobs = new_string("-j%lld", (long long)options->jobs);
  size_t count = 2;
  if (options->jobs) arguments[count++] = jobs;
  if (options->kernels_only) arguments[count] = "kernels";
  setenv("NINJA_STATUS", STATUS_MARK "%f %t ", 1);
  int status = run_program(folder, arguments, read_ninja_line, steps, why);
  progress_clear();
  free(jobs);
  if (status > 0) fail_with(why, EXIT_CHECK_FAILED, "compiling %s failed", folder);
  return status == 0;
}

bool compile_set(const char *folder, const ts_target *targets, size_t target_count,
                 const compile_options *options, compile_report *report, failure *why) {
  *report = (compile_report){0};
  bool ok = check_named_archs(targets, target_count, options, why);
  buffer chosen = {0};
  for (const ts_target *on = targets; ok && on < targets + target_count; ++on) {
    const char *wanted = compiler_for(on, targets, target_count, options);
    ok = find_compiler(folder, on, wanted, options->launcher, why) == 0;
    if (ok) choose_c_compiler(on, why->message);
    buffer_printf(&chosen, "%s%s with %s", chosen.size ? ", " : "", on->arch, why->message);
  }
  if (chosen.data) (void)snprintf(report->compilers, sizeof report->compilers, "%s", chosen.data);
  buffer_free(&chosen);
  if (!ok || !(report->set = kernel_set_open_to_build(folder, why))) return false;
  kernel_set_remove_outdated(report->set);
  return run_ninja(folder, options, &report->steps, why);
}
