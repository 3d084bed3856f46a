// `generate`, and `build`, which compiles afterwards.
#include <stdio.h>
#include <string.h>

#include "gen/base/json_line.h"
#include "gen/catalog/expansion.h"
#include "gen/catalog/narrow.h"
#include "gen/config/lua_json.h"
#include "gen/set/compile.h"
#include "gen/set/set_writer.h"
#include "tools/cli/commands.h"
#include "tools/cli/made_from.h"
#include "tools/cli/shared_options.h"
#include "tools/inspect/scratch_use.h"

typedef struct request {
  expansion_options narrowing;
  const char *output, *prefix;
  set_options writing;
  bool only_checks;
  word_list compilers;
  compile_options compiling;
} request;

// clang-format off
#define SET_OPTIONS(r)                                                                             \
  {"output", 'o', "SET", "the set's folder (required)", .text = &(r).output},                      \
  {"tuning", 0, "TABLE", "select the winners in this file, or stock table, that `tune` wrote",      \
   .list = &(r).narrowing.tables},                                                                 \
  {"prefix", 0, "NAME", "put NAME_ before its symbols, so that sets can share a process",          \
   .text = &(r).prefix}
// clang-format on

static const char *plural(size_t count) {
  return count == 1 ? "" : "s";
}

static void note_scratch(const json_t *uses) {
  enum { MOST_NAMED = 10 };
  const size_t count = json_array_size(uses);
  for (size_t i = 0; i < count && i < MOST_NAMED; ++i) {
    const json_t *use = json_array_get(uses, i);
    (void)fprintf(stderr,
                  "tilesmith: note: %s %s uses %" JSON_INTEGER_FORMAT
                  " bytes of scratch a lane, and will be slow\n",
                  text_member(use, "arch"), text_member(use, "kernel"),
                  json_integer_value(json_object_get(use, "bytes")));
  }
  if (count > MOST_NAMED)
    (void)fprintf(stderr, "tilesmith: note: %zu kernels in all use scratch; --json lists them\n",
                  count);
}

// What a build system must watch, beside the inputs that it names itself.
static json_t *config_files(const expansion *expanded) {
  json_t *paths = allocated(json_copy(expanded->source.files)), *file;
  size_t i;
  json_array_foreach(expanded->input_files, i, file) {
    if (json_object_get(file, "is_beside"))
      json_array_append_new(paths, json_text(text_member(file, "path")));
  }
  return paths;
}

static void print_summary(const request *asked, const expansion *expanded, folder_changes changes,
                          const compile_report *compiled) {
  const catalog *all = &expanded->all;
  if (changes.removed_products && !compiled)
    (void)fprintf(stderr,
                  "tilesmith: note: the libraries in %s were built from its old files, and have "
                  "been removed; `ninja` there builds them again\n",
                  asked->output);
  json_t *scratch = allocated(json_array());
  for (size_t i = 0; compiled && i < all->count; ++i)
    list_scratch_use(compiled->set, i, scratch);
  note_scratch(scratch);
  if (asked->narrowing.json) {
    json_t *line =
        json_pack("{sosIsIsIsI}", "set", json_text(asked->output), "instances",
                  (json_int_t)all->count, "rejected", (json_int_t)all->rejection_count, "written",
                  (json_int_t)changes.written, "removed", (json_int_t)changes.removed);
    if (compiled) json_object_set_new(line, "steps", json_integer((json_int_t)compiled->steps));
    if (compiled) json_object_set(line, "scratch", scratch);
    json_object_set_new(line, "config_files", config_files(expanded));
    print_json_line(line);
  } else {
    printf("%s: %zu instance%s, %zu rejected; %zu file%s written, %zu removed\n", asked->output,
           all->count, plural(all->count), all->rejection_count, changes.written,
           plural(changes.written), changes.removed);
    if (compiled)
      printf("%s: built in %zu step%s; %s\n", asked->output, compiled->steps,
             plural(compiled->steps), all->count ? compiled->compilers : "no kernels");
  }
  json_decref(scratch);
}

static int print_differences(const request *asked, const folder *out) {
  json_t *differences = folder_differences(out);
  size_t count = json_array_size(differences), foreign = 0;
  for (size_t i = 0; i < count; ++i) {
    const json_t *entry = json_array_get(differences, i);
    const char *file = text_member(entry, "file"), *difference = text_member(entry, "difference");
    foreign += !strcmp(difference, "foreign");
    if (asked->narrowing.json)
      print_json_line(json_pack("{soss}", "file", json_text(file), "difference", difference));
    else
      printf("%-8s %s\n", difference, file);
  }
  json_decref(differences);
  if (asked->narrowing.json)
    print_json_line(
        json_pack("{sosI}", "set", json_text(asked->output), "differences", (json_int_t)count));
  else if (!count)
    printf("%s: up to date\n", asked->output);
  else
    printf("%s: differs from its config in %zu file%s; %s%s%s\n", asked->output, count,
           plural(count), foreign < count ? "generate it again" : "",
           foreign && foreign < count ? ", and " : "", foreign ? "remove the foreign ones" : "");
  return count ? EXIT_CHECK_FAILED : EXIT_DONE;
}

static bool compile(request *asked, const expansion *expanded, compile_report *report,
                    failure *why) {
  asked->compiling.compilers = asked->compilers.items;
  asked->compiling.compiler_count = asked->compilers.count;
  asked->compiling.jobs = asked->narrowing.jobs;
  ts_set registry = catalog_registry(&expanded->all, &expanded->source);
  bool ok = compile_set(asked->output, registry.targets, registry.target_count, &asked->compiling,
                        report, why);
  catalog_registry_free(&registry);
  return ok;
}

// A check is about the kernels, which a comment in a config or another name for it leaves alone.
static json_t *record_to_write(const request *asked, const expansion *expanded) {
  json_t *record = made_from(expanded, &asked->narrowing);
  if (!asked->only_checks) return record;
  json_t *stored = stored_made_from(asked->output);
  if (stored && !json_equal(stored, record))
    (void)fprintf(stderr,
                  "tilesmith: note: %s was made from other files or options, which its "
                  "manifest names under made_from\n",
                  asked->output);
  json_decref(record);
  return stored;
}

static int run(const command_syntax *syntax, int argc, char **argv, request *asked, bool compiles) {
  word_list operands;
  int status = EXIT_DONE;
  failure why;
  if (!parse_command_line(syntax, argc, argv, &operands, &status)) return status;
  if (!asked->output) {
    fail_with(&why, EXIT_BAD_INPUT, "%s needs -o SET, the folder to write", syntax->name);
    return report_failure(&why);
  }
  if (asked->prefix && !choose_prefix(&asked->writing, asked->prefix, &why))
    return report_failure(&why);
  asked->narrowing.will_render = true;
  expansion expanded;
  set_options writing = asked->writing;
  writing.tuning = &expanded.tuning;
  compile_report report = {0};
  // The folder stays open, and so locked, while it is compiled.
  folder *out =
      expand_config(&expanded, operands.items[0], &asked->narrowing, &why)
          ? (asked->only_checks ? folder_open_to_compare : folder_open)(asked->output, &why)
          : NULL;
  json_t *record = out ? record_to_write(asked, &expanded) : NULL;
  writing.made_from = record;
  if (!out || !write_set(out, &expanded.source, &expanded.all, &writing, expanded.team, &why) ||
      (compiles && !compile(asked, &expanded, &report, &why)))
    status = report_failure(&why);
  else if (asked->only_checks)
    status = print_differences(asked, out);
  else
    print_summary(asked, &expanded, folder_changes_made(out), compiles ? &report : NULL);
  kernel_set_close(report.set);
  folder_close(out);
  json_decref(record);
  expansion_free(&expanded);
  return status;
}

int generate_command(int argc, char **argv) {
  request asked = {0};
  const option options[] = {SET_OPTIONS(asked),
                            EXPANSION_OPTIONS(asked.narrowing),
                            {"check", 0, NULL,
                             "write nothing; name the files that differ, and exit with 1",
                             .flag = &asked.only_checks},
                            {0}};
  const char *summary = "Write the config's kernels, their registry, the runtime and build files.";
  const command_syntax syntax = {"generate", "CONFIG -o SET", summary, 1, 1, options};
  return run(&syntax, argc, argv, &asked, false);
}

int build_command(int argc, char **argv) {
  request asked = {0};
  const option options[] = {
      SET_OPTIONS(asked),
      EXPANSION_OPTIONS(asked.narrowing),
      {"compiler", 0, "[ARCH=]CC", "the kernels' compiler (default: amdclang, hipcc, clang, nvcc)",
       .list = &asked.compilers},
      {"launcher", 0, "PROGRAM", "run the compiler through this, such as ccache",
       .text = &asked.compiling.launcher},
      {"keep-going", 'k', NULL, "compile the other kernels after one has failed",
       .flag = &asked.compiling.keep_going},
      {0}};
  const char *summary =
      "Generate the set, then compile it into libtilesmith.a and libtilesmith.so.";
  const command_syntax syntax = {"build", "CONFIG -o SET", summary, 1, 1, options};
  return run(&syntax, argc, argv, &asked, true);
}
