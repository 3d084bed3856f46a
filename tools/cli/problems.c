#include <stdio.h>

#include "gen/base/json_line.h"
#include "gen/catalog/archs.h"
#include "tools/cli/commands.h"
#include "tools/cli/shared_options.h"

typedef struct listing {
  input_options inputs;
  const char *arch;
  target on; // if there is an `arch`
  bool all_counts, json;
} listing;

static void print_problem(const problem *item, json_t *layers, bool json) {
  if (!json) {
    puts(problem_line(item));
    return;
  }
  json_t *line = json_pack("{ssssso}", "problem", problem_line(item), "op", problem_operator(item),
                           "origin", json_text(problem_origin(item)));
  const count_range counts = problem_counts(item);
  if (counts.last)
    json_object_update_new(line, json_pack("{sss[II]sO}", "role", problem_role(item), "counts",
                                           (json_int_t)counts.first, (json_int_t)counts.last,
                                           "layers", layers));
  print_json_line(line);
}

static bool print_problems(const problem_list *problems, const import_report *report,
                           const listing *asked, failure *why) {
  problem_list one = {0};
  bool ok = true;
  if (asked->arch) note_fallbacks(problems, &asked->on.row);
  for (size_t i = 0; ok && i < problems->count; ++i) {
    const problem *item = problems->items[i];
    if (asked->arch) item = problem_on(item, &asked->on.row);
    const count_range counts = problem_counts(item);
    json_t *layers = json_array_get(report->layers, i);
    if (counts.first == 1 && !asked->json) printf("# %s\n", problem_role(item));
    if (!asked->all_counts || !counts.last) {
      print_problem(item, layers, asked->json);
      continue;
    }
    for (int64_t count = counts.first; ok && count <= counts.last; ++count) {
      ok = problem_list_add_count(&one, item, count, NULL, why);
      if (ok) print_problem(one.items[0], layers, asked->json);
      problem_list_free(&one);
    }
  }
  return ok;
}

static void print_remarks_as_json(const import_report *report) {
  static const char *const keys[] = {
      [REMARK_NOTE] = "note", [REMARK_UNSERVED] = "unserved", [REMARK_MALFORMED] = "malformed"};
  for (const remark *r = report->remarks; r < report->remarks + report->count; ++r)
    print_json_line(
        json_pack("{soso}", keys[r->kind], json_text(r->text), "origin", json_text(r->origin)));
}

int problems_command(int argc, char **argv) {
  listing asked = {0};
  const option options[] = {
      DEPLOYMENT_OPTIONS(asked.inputs),
      {"arch", 0, "A", "a model's calls as this architecture runs them", .text = &asked.arch},
      {"all-counts", 0, NULL, "a model's every token count, not the powers of two",
       .flag = &asked.all_counts},
      {"json", 0, NULL, "print JSON lines", .flag = &asked.json},
      {0}};
  const char *summary =
      "Print inputs as problem lines: a model's config.json, AITER's shape tables, rocBLAS and\n"
      "hipBLASLt bench logs, and problem files. --for reads the same.";
  const command_syntax syntax = {"problems", "INPUT...", summary, 1, SIZE_MAX, options};
  int status = EXIT_DONE;
  if (!parse_command_line(&syntax, argc, argv, &asked.inputs.files, &status)) return status;
  problem_list problems = {0};
  import_report report = {0};
  failure why;
  pool *strings = pool_new();
  const bool printed = (!asked.arch || find_target(asked.arch, strings, &asked.on, &why)) &&
                       import_inputs(&asked.inputs, NULL, &problems, &report, &why) &&
                       print_problems(&problems, &report, &asked, &why);
  if (printed && asked.json) print_remarks_as_json(&report);
  if (!printed || !check_imported(&asked.inputs, &report, problems.count, &why))
    status = report_failure(&why);
  import_report_free(&report);
  problem_list_free(&problems);
  pool_free(strings);
  return status;
}
