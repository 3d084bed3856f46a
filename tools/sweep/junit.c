#include "tools/sweep/junit.h"

#include <stdlib.h>
#include <string.h>

#include "gen/config/lua_json.h"
#include "tools/sweep/journal.h"

// XML has no way to write control characters, such as a compiler's colours, or U+FFFE and U+FFFF.
static void write_text(FILE *file, const char *text, size_t size) {
  for (const char *c = text; c < text + size; ++c) {
    bool is_noncharacter = !strncmp(c, "\xef\xbf\xbe", 3) || !strncmp(c, "\xef\xbf\xbf", 3);
    bool is_control = (unsigned char)*c < ' ' && *c != '\n' && *c != '\t';
    if (strchr("<>&\"", *c))
      (void)fprintf(file, "&#%d;", *c);
    else
      (void)fputc(is_noncharacter || is_control ? '?' : *c, file);
    if (is_noncharacter) c += 2;
  }
}

// Its first line only.
static void write_attribute(FILE *file, const char *name, const char *value) {
  (void)fprintf(file, " %s=\"", name);
  write_text(file, value, strcspn(value, "\n"));
  (void)fputc('"', file);
}

static void write_counts(FILE *file, json_t *const *results, size_t count) {
  tally sum = tally_results(results, count);
  (void)fprintf(file,
                " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\" time=\"%.2f\">\n",
                count, sum.failed, sum.skipped, sum.seconds);
}

static void write_failure(FILE *file, const json_t *result) {
  static const char *const parts[] = {"problem", "message", "reproduce"};
  (void)fputs("<failure", file);
  write_attribute(file, "type", text_member(result, "stage"));
  write_attribute(file, "message", text_member(result, "message"));
  (void)fputc('>', file);
  for (size_t i = 0; i < sizeof parts / sizeof *parts; ++i) {
    const char *text = text_member(result, parts[i]);
    write_text(file, text, strlen(text));
    if (*text) (void)fputc('\n', file);
  }
  (void)fputs("</failure>", file);
}

static void write_case(FILE *file, const json_t *result, const char *suite) {
  (void)fputs("    <testcase", file);
  write_attribute(file, "classname", suite);
  write_attribute(file, "name", text_member(result, "instance"));
  (void)fprintf(file, " time=\"%.2f\">", json_number_value(json_object_get(result, "seconds")));
  if (result_is(result, "failed")) write_failure(file, result);
  if (result_is(result, "skipped")) {
    (void)fputs("<skipped", file);
    write_attribute(file, "message", text_member(result, "message"));
    (void)fputs("/>", file);
  }
  (void)fputs("</testcase>\n", file);
}

void write_junit(FILE *file, const sweep_report *report) {
  (void)fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", file);
  write_attribute(file, "name", text_member(report->heading, "config"));
  write_counts(file, report->results, report->count);
  for (size_t first = 0, size; first < report->count; first += size) {
    size = group_size(report, first);
    char *suite = group_title(report->results[first]);
    (void)fputs("  <testsuite", file);
    write_attribute(file, "name", suite);
    write_counts(file, report->results + first, size);
    for (size_t i = first; i < first + size; ++i)
      write_case(file, report->results[i], suite);
    (void)fputs("  </testsuite>\n", file);
    free(suite);
  }
  (void)fputs("</testsuites>\n", file);
}
