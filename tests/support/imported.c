#include "tests/support/imported.h"

#include <fcntl.h>
#include <stdlib.h>

#include "gen/base/files.h"
#include "gen/base/text.h"

const imported *import_sized(const char *name, const char *bytes, size_t size,
                             deployment deployed) {
  static imported result;
  static buffer lines, remarks;
  problem_list_free(&result.list);
  import_report_free(&result.report);
  buffer content = {0};
  buffer_append(&content, bytes, size);
  result.why = (failure){0};
  result.ok =
      check_deployment(&deployed, &result.why) &&
      import_bytes(name, &content, &deployed, NULL, &result.list, &result.report, &result.why);
  buffer_free(&content);
  lines.size = remarks.size = 0;
  for (size_t i = 0; i < result.list.count; ++i) {
    const char *role = problem_role(result.list.items[i]);
    buffer_printf(&lines, "%s%s%s\n", role, *role ? ": " : "", problem_line(result.list.items[i]));
  }
  for (size_t i = 0; i < result.report.count; ++i)
    buffer_printf(&remarks, "%s: %s\n", result.report.remarks[i].origin,
                  result.report.remarks[i].text);
  result.lines = lines.size ? lines.data : result.why.message;
  result.remarks = remarks.size ? remarks.data : "";
  return &result;
}

const imported *import_text(const char *name, const char *text, deployment deployed) {
  return import_sized(name, text, strlen(text), deployed);
}

const char *input_fixture(const char *name, const char *from, const char *to) {
  static buffer edited;
  buffer text = {0};
  char *path = new_string("tests/fixtures/inputs/%s", name);
  assert_true(read_file_at(AT_FDCWD, path, SIZE_MAX, &text));
  const char *at = from ? strstr(text.data, from) : strchr(text.data, 0);
  assert_non_null(at);
  edited.size = 0;
  buffer_append(&edited, text.data, (size_t)(at - text.data));
  if (from) buffer_printf(&edited, "%s%s", to, at + strlen(from));
  buffer_free(&text);
  free(path);
  return edited.data;
}

bool problem_list_add_file(problem_list *list, const char *path, const ts_set *set, failure *why) {
  buffer text = {0};
  const bool added = read_input_bytes(path, &text, why) && decode_text(path, &text, why) &&
                     problem_list_add_text(list, text.data, path, set, why);
  buffer_free(&text);
  return added;
}
