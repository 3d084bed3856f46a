#include "gen/import/inputs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void print_remarks(const import_report *report) {
  static const char *const labels[] = {
      [REMARK_NOTE] = "note", [REMARK_UNSERVED] = "not served", [REMARK_MALFORMED] = "not read"};
  for (size_t i = 0; i < report->count; ++i) {
    const remark *r = &report->remarks[i];
    (void)fprintf(stderr, "tilesmith: %s: %s: %s\n", r->origin, labels[r->kind], r->text);
  }
}

bool read_operand_problems(word_list operands, const ts_set *set, problem_list *list,
                           failure *why) {
  bool ok = true;
  for (size_t i = 1; ok && i < operands.count;) {
    buffer line = {0};
    buffer_printf(&line, "%s", operands.items[i++]);
    while (i < operands.count && operands.items[i][strcspn(operands.items[i], "= ")] == '=')
      buffer_printf(&line, " %s", operands.items[i++]);
    ok = problem_list_add_line(list, line.data, set, why);
    buffer_free(&line);
  }
  return ok;
}

static bool check_options_have_files(const input_options *options, failure *why) {
  if (options->files.count) return true;
  buffer given = {0};
  append_input_options(&given, options);
  const bool ok = !given.size ||
                  fail_with(why, EXIT_BAD_INPUT, "%s goes only with --for INPUT", given.data + 1);
  buffer_free(&given);
  return ok;
}

bool import_inputs(const input_options *options, const ts_set *set, problem_list *list,
                   import_report *report, failure *why) {
  deployment deployed = options->deployed;
  bool ok = check_options_have_files(options, why) && check_deployment(&deployed, why);
  for (size_t i = 0; ok && i < options->files.count; ++i)
    ok = import_file(options->files.items[i], &deployed, set, list, report, why);
  if (!ok) return false;
  print_remarks(report);
  if (!report->models && (deployed.tp || deployed.ep || deployed.max_tokens || deployed.context ||
                          deployed.page || deployed.kv || deployed.family))
    (void)fputs("tilesmith: note: --tp, --ep, --max-tokens, --context, --page, --kv and --as act "
                "only on a model's config; other inputs are taken as they stand\n",
                stderr);
  return true;
}

bool check_imported(const input_options *options, const import_report *report, size_t problem_count,
                    failure *why) {
  const size_t rejected = report->unserved + report->malformed;
  const int status = report->unserved && !report->malformed ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT;
  if (options->files.count && !problem_count)
    return fail_with(why, status, "%s %s no problem", options->files.items[0],
                     options->files.count > 1 ? "and the other inputs give" : "gives");
  const char *unit = report->models ? "part" : "row";
  return !rejected || options->skip_unserved ||
         fail_with(why, status, "%zu %s%s no problem; --skip-unserved goes on without such %ss",
                   rejected, unit, rejected == 1 ? " gives" : "s give", unit);
}

bool read_input_problems(const input_options *options, const ts_set *set, problem_list *list,
                         failure *why) {
  const size_t before = list->count;
  import_report report = {0};
  const bool ok = import_inputs(options, set, list, &report, why) &&
                  check_imported(options, &report, list->count - before, why);
  if (ok) drop_optional_calls(list, set);
  import_report_free(&report);
  return ok;
}

static void append_word(buffer *command, const char *name, const char *value) {
  if (!value) return;
  buffer_printf(command, " --%s", name);
  buffer_shell_word(command, value);
}

static void append_number(buffer *command, const char *name, int64_t value) {
  if (value) buffer_printf(command, " --%s %" PRId64, name, value);
}

void append_input_options(buffer *command, const input_options *options) {
  const deployment *deployed = &options->deployed;
  for (size_t i = 0; i < options->files.count; ++i)
    append_word(command, "for", options->files.items[i]);
  append_number(command, "tp", deployed->tp);
  append_number(command, "ep", deployed->ep);
  append_number(command, "max-tokens", deployed->max_tokens);
  append_number(command, "context", deployed->context);
  append_number(command, "page", deployed->page);
  append_word(command, "kv", deployed->kv);
  append_word(command, "as", deployed->family);
  append_word(command, "dtype", deployed->dtype);
  append_word(command, "scale", deployed->scale);
  append_word(command, "weights", deployed->weights);
  if (deployed->packed) buffer_printf(command, " --packed");
  if (options->skip_unserved) buffer_printf(command, " --skip-unserved");
}
