#include "tools/cli/role_row.h"

#include <inttypes.h>
#include <string.h>

enum { ROLE_WIDTH = 34 };

void role_row_begin(role_row *row, const problem *item, const char *arch) {
  if (row->role && strcmp(row->role, problem_role(item)) != 0) role_row_end(row);
  if (!*problem_role(item)) return;
  if (!row->role)
    *row = (role_row){.role = problem_role(item), .arch = arch, .instances = json_object()};
  const int64_t last = problem_counts(item).last;
  if (last > row->last_count) row->last_count = last;
}

void role_row_add_instance(role_row *row, const char *name, int64_t count) {
  if (!row->role) return;
  json_object_set_new(row->instances, name, json_null());
  if (!row->first_instance) row->first_instance = row->last_instance = name;
  if (count == row->last_count) row->last_instance = name;
}

// What a failing check is about comes before what was skipped.
static int badness(coverage covered) {
  return covered == BY_SPECIALISED ? 0 : covered == LEFT_OUT ? 1 : 1 + (int)covered;
}

void role_row_add_finding(role_row *row, const finding *found) {
  if (badness(found->covered) <= badness(row->worst)) return;
  row->worst = found->covered;
  row->shortfall.size = 0;
  buffer_printf(&row->shortfall, "  such as    %s\n", problem_line(found->item));
  if (found->ranked.message)
    buffer_printf(&row->shortfall, "  %s: %s\n", problem_origin(found->item),
                  found->ranked.message);
  if (found->wanted.line) buffer_printf(&row->shortfall, "  add        %s\n", found->wanted.line);
}

void role_row_end(role_row *row) {
  if (!row->role) return;
  const size_t count = json_object_size(row->instances);
  printf("%-*s %s  %-*s tokens 1-%" PRId64, COVERAGE_WIDTH, coverage_names[row->worst], row->arch,
         ROLE_WIDTH, row->role, row->last_count);
  if (count == 1) printf("  -> %s", row->first_instance);
  if (count > 1)
    printf("  -> %zu instances: %s ... %s", count, row->first_instance, row->last_instance);
  printf("\n%s", row->shortfall.size ? row->shortfall.data : "");
  json_decref(row->instances);
  buffer_free(&row->shortfall);
  *row = (role_row){0};
}
