#include "tools/sweep/html.h"

#include <stdlib.h>
#include <string.h>

#include "gen/base/embedded.h"
#include "gen/base/memory.h"

#define PAGE_FOLDER "tools/sweep/page/"

static const char *page_file(const char *name) {
  for (const embedded_file *f = embedded_files; f < embedded_files + embedded_file_count; ++f)
    if (!strncmp(f->path, PAGE_FOLDER, strlen(PAGE_FOLDER)) &&
        !strcmp(f->path + strlen(PAGE_FOLDER), name))
      return f->text;
  abort(); // the build embeds the whole folder
}

// With no '<' in it, nothing in the data can end its script element.
static int write_without_markup(const char *text, size_t size, void *file) {
  for (size_t i = 0; i < size; ++i)
    (void)(text[i] == '<' ? fputs("\\u003c", file) : fputc(text[i], file));
  return 0;
}

// The larger members that the page does not show, each as its path.
static const char *const unshown[][3] = {{"key"},
                                         {"build"},
                                         {"object"},
                                         {"inspection", "loop", "counts"},
                                         {"inspection", "simulated", "problem"},
                                         {"inspection", "simulated", "overall"},
                                         {"inspection", "predicted", "problem"},
                                         {"inspection", "predicted", "stall_cycles"}};

static json_t *shown_part(const json_t *result) {
  json_t *copy = allocated(json_deep_copy(result));
  for (size_t i = 0; i < sizeof unshown / sizeof *unshown; ++i) {
    json_t *owner = copy;
    size_t last = 0;
    while (last + 1 < sizeof *unshown / sizeof **unshown && unshown[i][last + 1])
      owner = json_object_get(owner, unshown[i][last++]);
    json_object_del(owner, unshown[i][last]);
  }
  return copy;
}

static void write_data(FILE *file, const sweep_report *report) {
  json_t *results = json_array();
  for (size_t i = 0; i < report->count; ++i)
    json_array_append_new(results, shown_part(report->results[i]));
  json_t *data = allocated(json_pack("{sOso}", "heading", report->heading, "results", results));
  json_dump_callback(data, write_without_markup, file, JSON_COMPACT | JSON_REAL_PRECISION(6));
  json_decref(data);
}

// In page.html, {{data}} stands for the results and {{NAME}} for a file beside it.
void write_html(FILE *file, const sweep_report *report) {
  const char *rest = page_file("page.html");
  for (const char *mark; (mark = strstr(rest, "{{"));) {
    (void)fwrite(rest, 1, (size_t)(mark - rest), file);
    char *name = new_string("%.*s", (int)strcspn(mark + 2, "}"), mark + 2);
    if (!strcmp(name, "data"))
      write_data(file, report);
    else
      (void)fputs(page_file(name), file);
    rest = mark + strlen(name) + strlen("{{}}");
    free(name);
  }
  (void)fputs(rest, file);
}
